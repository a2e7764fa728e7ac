import containers
import faults
import needs
import pytest


@pytest.mark.processes
@pytest.mark.needs("bwrap", "ip", "nsenter", "unshare")
def test_the_compose_services_survive_every_kind_of_fault(tmp_path):
    needs.require(containers.available(), "the right to make network namespaces, as root has")
    assert faults.run(
        tmp_path, len(faults.FAULTS), seed=0, names=("east", "west"), cycles=1, longest_cut=None
    )
