import containers
import faults
import pytest


@pytest.mark.processes
def test_the_compose_services_survive_kills_and_a_cut_link(tmp_path):
    if not containers.available():
        pytest.skip("needs root, bubblewrap and network namespaces")
    assert faults.run(tmp_path, count=4, seed=0, names=("east", "west"), cycles=1, longest_cut=10)
