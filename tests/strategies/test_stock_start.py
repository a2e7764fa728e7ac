from pathlib import Path

import pytest
from kit import CBAFED, TINY, tiny

import frugalfed
from frugalfed.data.dataset import load_dataset
from frugalfed.protocol.messages import from_arrays
from frugalfed.simulation.local_engine import InProcessGrid
from frugalfed.simulation.shares import Shares
from frugalfed.simulation.sites import SimulatedSites, shares_folder
from frugalfed.strategies.active import Active
from frugalfed.strategies.cbafed import CBAFed


class BackwardsGrid(InProcessGrid):
    def send_and_receive(self, messages, *, timeout=None):
        return super().send_and_receive(messages, timeout=timeout)[::-1]


@pytest.mark.parametrize(
    ("build", "rounds", "extra"),
    [(Active, 6, ""), (CBAFed, 3, "query=none cycles=1 partition.labelled_share=0.2")],
)
def test_flowers_own_loop_gives_our_result_in_any_reply_order(build, rounds, extra):
    overrides = [*CBAFED, "partition.sites=3", extra]
    settings = frugalfed.configure(*TINY, *overrides)
    Shares.deal(load_dataset(settings.dataset, 0), settings).save(shares_folder(Path("own")))
    grid = BackwardsGrid(SimulatedSites(Path("own"), write_through=True), 3)
    federation = frugalfed.connect(grid, settings)
    result = build(federation).start(grid, federation.initial_arrays(), rounds)
    assert (
        federation.network.layout.sha256(from_arrays(result.arrays))
        == tiny(*overrides).model_sha256
    )
    assert result.train_metrics_clientapp[rounds]["pseudo_labels"] > 0
