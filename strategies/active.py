"""LoGo's alternation of requests and training (Kim et al., 2023), as a Flower strategy."""

from collections.abc import Iterable
from dataclasses import replace

from flwr.app import ArrayRecord, ConfigRecord, Message
from flwr.serverapp import Grid

from frugalfed.protocol import messages
from frugalfed.rounds import cycle
from frugalfed.rounds.federation import Federation
from frugalfed.rounds.requests import wait_for_all
from frugalfed.strategies.flower import FlowerStrategy
from frugalfed.strategies.method import method_of


class Active(FlowerStrategy):
    """Counts rounds through all cycles: run it for `total_rounds`.

    A cycle's first round requests labels, and starts the method anew.
    """

    def __init__(self, federation: Federation) -> None:
        super().__init__(federation, method_of(federation.settings)(federation.setup))
        self.total_rounds = federation.settings.cycles * self.inner.rounds

    def round_in_cycle(self, server_round: int) -> int:
        return (server_round - 1) % self.inner.rounds + 1

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        ended, rounds_done = divmod(server_round - 1, self.inner.rounds)
        if not rounds_done:
            self._begin(ended + 1)
            if ended:  # the first cycle starts from the arrays that the caller gave
                arrays = messages.to_arrays(self.progress.model)
        return super().configure_train(server_round, arrays, config, grid)

    def _begin(self, number: int) -> None:
        carried = self.inner.carried() if number > 1 else {}
        progress = replace(self.progress, method_state=carried)
        self.progress = cycle.begin(self.federation, progress, number, wait_for_all)
        self.inner = type(self.inner)(self.federation.setup)
        self.inner.begin(number, carried)
