import containers
import faults
import needs
import pytest


@pytest.mark.processes
@pytest.mark.needs("bwrap", "ip", "nsenter", "unshare")
def test_the_compose_services_survive_kills_and_a_cut_link(tmp_path):
    needs.require(containers.available(), "the right to make network namespaces, as root has")
    assert faults.run(tmp_path, count=4, seed=0, names=("east", "west"), cycles=1, longest_cut=10)
