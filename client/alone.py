"""The model that a site would have had alone: the run's own method, on this site's labels.

The server's side of it runs in this process, so nothing leaves the site and nothing is stored.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from frugalfed.client import summing
from frugalfed.client.local_run import LocalRun
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet
from frugalfed.protocol.transport import Read, Rejected, T, Transport
from frugalfed.protocol.weights import Weights
from frugalfed.rounds import cycle as steps
from frugalfed.rounds.federation import Federation


class _Direct(Transport):
    def __init__(self, run: LocalRun) -> None:
        self._run = run

    def members(self) -> list[str]:
        return [self._run.site.name]

    def deliver(
        self, tasks: Mapping[str, Packet], read: Read[T], have: int = 0
    ) -> Iterator[tuple[str, T]]:
        for site, packet in tasks.items():
            task = packet.parse()
            assert isinstance(task, messages.Pin | messages.Train)
            if isinstance(task, messages.Pin):
                part = summing.pin(self._run, task)
            else:
                part = summing.train(self._run, task, packet)
            try:
                yield site, read(site, packet, part.unmasked(task))
            except Rejected as reason:
                raise reason.naming(site) from None


def trained_alone(run: LocalRun, cycle: int, start: Weights | None) -> Weights:
    """On what that cycle has pinned, for as many rounds as the federation's model has had."""
    run = run.aside()
    run.need_encoder()
    model = replace(run.model, start=start)
    federation = Federation.of(_Direct(run), run.spec, model, lambda _: None)
    progress = steps.no_progress(federation)
    for _ in range(1 if run.settings.restart else cycle):
        progress = steps.begin(federation, progress, cycle, keep_waiting=None)
        progress, _ = steps.train(federation, progress)
    return progress.model
