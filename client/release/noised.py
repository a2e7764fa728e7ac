"""A private run at a site: whatever rests on its patients leaves with noise."""

from frugalfed.client.local_run import LocalRun
from frugalfed.client.private.answers import PrivateRun
from frugalfed.client.release.exact import Outlet, Release
from frugalfed.client.release.masked import Masked
from frugalfed.client.summing import Part
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet


class Noised(Release):
    def __init__(self, run: LocalRun, outlet: Outlet) -> None:
        super().__init__(run, outlet)
        self._private = PrivateRun(run, outlet.keys, outlet.replies, outlet.policy)

    def problems(self) -> int:
        return 0

    def request(self, task: messages.Request, packet: Packet) -> messages.Requested:
        return self._private.request(task)

    def part(self, task: messages.SumTask, packet: Packet) -> Part:
        return self._private.part(task, packet)


class NoisedAndMasked(Masked, Noised):
    """The noise is added first, and then the masks."""
