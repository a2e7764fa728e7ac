"""Trains a site's own model as a run would, and pairs it with the federation's on the hold-out.

It all happens in this process, and leaves no record of a run at the site.
"""

import tempfile
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from frugalfed.client.interface import UNLABELLED
from frugalfed.client.local_run import LocalRun
from frugalfed.client.parts import Parts
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.real_site import RealSite, snapshot
from frugalfed.client.state import StateStore
from frugalfed.client.summing import probabilities
from frugalfed.client.worker import Worker
from frugalfed.core.arrays import Integers, NamedArrays
from frugalfed.core.errors import InputError
from frugalfed.core.settings import ModelSettings, Settings
from frugalfed.nn.blueprint import SavedModel
from frugalfed.nn.encoder import Encoder, Head
from frugalfed.nn.network import Network
from frugalfed.protocol.messages import Packet, RunSpec
from frugalfed.protocol.transport import Read, Rejected, Resend, Transport
from frugalfed.protocol.weights import Weights
from frugalfed.results.paired import changes
from frugalfed.server.connect import build_network
from frugalfed.strategies.active import method_of, rounds_per_cycle
from frugalfed.strategies.federation import Federation
from frugalfed.strategies.training_round import TrainingRound

T = TypeVar("T")


class NothingToCompare(InputError):
    pass


@dataclass(frozen=True)
class Outcome:
    labels: int  # that the site's own model was trained on
    right_together: int
    right_alone: int
    sums: Integers  # for `Paired.of`

    def __add__(self, other: "Outcome") -> "Outcome":
        return Outcome(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


class _Snapshot(RealSite):
    def __init__(self, path: Path, run: RunSpec, taken: NamedArrays) -> None:
        super().__init__(path, run)
        self._taken = taken

    def recall(self, cycle: int | None) -> None:
        """It has no records to lose."""

    def _pin(self, cycle: int) -> NamedArrays:
        return self._taken


class _Direct(Transport):
    def __init__(self, name: str, worker: Worker) -> None:
        self._name, self._worker = name, worker

    def members(self) -> list[str]:
        return [self._name]

    def deliver(
        self, tasks: Mapping[str, Packet], read: Read[T], have: int = 0
    ) -> Iterator[tuple[str, T]]:
        for site, task in tasks.items():
            try:
                yield site, read(site, task, self._worker(task))
            except Resend as again:
                yield from self.deliver({site: again.task}, read)
            except Rejected as reason:
                raise reason.naming(site) from None


class Comparison:
    """`settings` say how the federation trained `saved`, in `cycles` cycles."""

    def __init__(self, saved: SavedModel, settings: Settings, cycles: int) -> None:
        blueprint, used = saved.blueprint, settings.model
        how = {key: getattr(used, key) for key in ("pretrained", "frozen", "feature_precision")}
        self._settings = settings = settings.model_copy(
            update={
                "secure": False,
                "model": ModelSettings(**blueprint.model.model_dump(), **how),
                "dataset": settings.dataset.model_copy(update=dict(blueprint.preprocessing)),
            }
        )
        self._cycles = 1 if settings.restart else cycles
        self._start: Weights | None = None
        if used.frozen:  # the encoder is the model's own, and the head starts anew
            self._network: Network = Head(Encoder(Network.restored(saved)))
        else:
            self._network, self._start = build_network(settings, blueprint.classes)
        self._together = self._network.weights_of(saved)

    def at(self, path: Path) -> Outcome:
        folder, classes = SiteFolder(path), self._network.blueprint.classes
        taken, parts = snapshot(folder, classes), Parts()
        labelled = taken["labels"] != UNLABELLED
        for side, what in (
            (taken["held_out"], "held-out label"),
            (~taken["held_out"], "label to train on"),
        ):
            if not (labelled & side).any():
                raise NothingToCompare(f"{path} has no {what}.")
        with tempfile.TemporaryDirectory(dir=path, prefix=".compare-") as scratch:
            worker = Worker(lambda run: _Snapshot(path, run, taken), lambda _: Path(scratch), parts)
            run = RunSpec(id=uuid.uuid4().hex, settings=self._settings.for_sites())
            transport = _Direct(folder.config.name, worker)
            federation = Federation(transport, run, self._network, self._start, lambda _: None)
            alone = self._trained(federation)
            site = _Snapshot(path, federation.run, taken)
            local = LocalRun(federation.run, site, StateStore(Path(scratch), True), parts)
            held, answers = local.inputs(site.held_out(1)), []
        for weights in (self._together, alone):
            local.network.load(weights)
            answers.append(probabilities(local.network, held).argmax(axis=1))
        assert held.patients is not None
        return Outcome(
            int((labelled & ~taken["held_out"]).sum()),
            int(np.sum(answers[0] == held.labels)),
            int(np.sum(answers[1] == held.labels)),
            changes(answers[0], answers[1], held.labels, held.patients, len(classes)),
        )

    def _trained(self, federation: Federation) -> Weights:
        weights = federation.first_weights()
        federation.prepare()
        for cycle in range(1, self._cycles + 1):
            federation.begin_cycle(cycle)
            method = method_of(self._settings)(federation)
            for round_ in range(1, rounds_per_cycle(self._settings) + 1):
                training = TrainingRound(federation, method, round_, weights)
                weights, _ = training.finish(federation.answers(training.exchange))
        return weights
