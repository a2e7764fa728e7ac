"""What a deployed site tells the operator's page. It changes nothing, and waits for no task."""

from pathlib import Path

from frugalfed.client import activity
from frugalfed.client.gate.gate import Gate
from frugalfed.client.local_run import LocalRun
from frugalfed.client.parts import Parts
from frugalfed.client.release.exact import Outlet, Release
from frugalfed.client.release.noised import Noised
from frugalfed.client.site.real_site import RealSite, run_state
from frugalfed.client.state import StateStore
from frugalfed.protocol.messages import Glance, Packet, Request, Requested, SiteStatus, Stage


class _AsRecorded(RealSite):
    """It does not list the images, which takes a large site many seconds."""

    def progress(self, cycle: int) -> tuple[int, int]:
        return self.recorded_progress(cycle)


def status(site: Path, task: Glance, outlet: Outlet) -> SiteStatus:
    """A private run gets the stage and no count. One that is not approved gets neither."""
    if (approval := Gate(site, outlet.remote).approval_of(task.run)) != "given":
        return SiteStatus(approval=approval)
    labels = _labels(site, task, outlet)
    stage: Stage = "idle" if labels is None else labels.stage
    features = None
    if (job := activity.of(site)) is not None and job.run == task.run.id:
        features = job.done, job.total
        stage = "labelling" if stage == "labelling" else "computing"
    if task.run.settings.is_private:
        return SiteStatus(approval=approval, stage=stage)
    return SiteStatus(approval=approval, stage=stage, labels=labels, features=features)


def _labels(site: Path, task: Glance, outlet: Outlet) -> Requested | None:
    """What the cycle's request would answer if it were sent again. None until it has been made."""
    recorded = _AsRecorded(site, task.run)
    if task.cycle is None or recorded.requested(task.cycle) is None:
        return None
    store = StateStore(run_state(site, task.run) / "training", write_through=True)
    run = LocalRun(task.run, recorded, store, Parts())
    release = Noised if run.settings.is_private else Release  # such a reply is never masked
    request = Request(run=task.run, cycle=task.cycle)
    return release(run, outlet).request(request, Packet.of(request))
