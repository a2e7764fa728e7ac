"""Drives the active strategy round by round, and keeps the run folder so that it can resume."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from flwr.app import ConfigRecord, Message

from frugalfed.core.errors import FrugalfedError, WaitingForLabels
from frugalfed.data.dataset import Split
from frugalfed.data.feature_cache import shared_folder
from frugalfed.data.images import content_id
from frugalfed.nn.device import using_threads
from frugalfed.nn.frozen import Frozen
from frugalfed.nn.image_set import ImageSet
from frugalfed.protocol import messages
from frugalfed.protocol.weights import Weights, sha256_of
from frugalfed.results.evaluation import HEADLINE, Evaluation
from frugalfed.results.label_gain import Gain
from frugalfed.results.metrics import Tally
from frugalfed.results.run_folder import Checkpoint, Cycle, RunFolder, installed_versions
from frugalfed.server.waiting import Waiter
from frugalfed.strategies.active import Active
from frugalfed.strategies.federation import Federation

CHECKPOINT_SECONDS = 5.0  # between checkpoints, where sites keep their state in memory
TEST_SET = "test set"


@contextmanager
def recorded(folder: RunFolder, retried: bool = False) -> Iterator[None]:
    """Be the folder's writer, and leave in its summary why the block ended early.

    `retried` says that a new attempt will follow anything but an error that we can explain.
    """
    with folder.writing():
        folder.update_summary(status="running", error=None, exit_status=None)
        if folder.versions != installed_versions():
            folder.append_log(
                "Warning: package versions have changed since this run began, "
                "so its result may differ from an unbroken run's."
            )
        try:
            yield
        except WaitingForLabels:
            raise
        except FrugalfedError as error:
            folder.update_summary(status="failed", error=str(error), exit_status=error.exit_status)
            raise
        except BaseException as error:
            failed = isinstance(error, Exception)
            with suppress(OSError):  # a full disk may be the very cause
                if retried and failed:
                    folder.append_log(f"The server's process failed with {error!r}.")
                elif failed:
                    folder.update_summary(status="failed", error=repr(error), exit_status=1)
                elif not retried:
                    folder.update_summary(status="stopped")
            raise


class Loop:
    """`test` is a central test set; without one, the sites score their own hold-outs.

    `state_in_memory` says that sites write their state only when asked to.
    """

    def __init__(
        self,
        federation: Federation,
        folder: RunFolder,
        test: Split | None,
        state_in_memory: bool = False,
    ) -> None:
        self._federation, self._folder, self._test = federation, folder, test
        self._state_in_memory = state_in_memory
        federation.keep_waiting = Waiter(folder)
        self._strategy = Active(federation)
        self._arrays = federation.initial_arrays()
        self._done = 0
        self._cycles: list[Cycle] = []
        self._seconds = 0.0
        self._checkpointed_at = time.monotonic()

    def run(self) -> None:
        if (checkpoint := self._folder.rewind()) is not None:
            self._restore(checkpoint)
        with using_threads(self._federation.settings.threads):
            while self._done < self._strategy.total_rounds:
                self._round(self._done + 1)
        self._finish()

    def _round(self, step: int) -> None:
        started = self._working_clock()
        strategy, grid = self._strategy, self._federation.grid
        cycle, round_ = strategy.position(step)
        tasks = list(strategy.configure_train(step, self._arrays, ConfigRecord(), grid))
        absent = set(self._federation.nodes) - set(self._federation.holdings())
        absent |= {self._federation.recipient(task) for task in tasks}

        def present(reply: Message) -> Message:
            absent.discard(self._federation.sender(reply))
            return reply

        replies = map(present, self._federation.send(tasks))
        self._arrays, metrics = strategy.aggregate_train(step, replies)
        holdings = self._federation.holdings()
        label_counts = {site: held.label_counts for site, held in holdings.items()}
        labels = sum(sum(held.label_counts) + held.held_out for held in holdings.values())
        line: dict[str, Any] = {"cycle": cycle, "round": round_, "labels": labels, **metrics}
        if absent:
            line["left_out"] = sorted(absent)
        ends_cycle = round_ == strategy.inner.rounds
        if strategy.inner.evaluation_due(round_):
            scored = self._evaluate(step, labels, label_counts)
            line |= scored.model_dump(include={*HEADLINE, "evaluated_on", "model_sha256"})
            if ends_cycle:
                self._cycles.append(scored)
        seconds = self._working_clock() - started
        self._folder.append_metrics(line | {"seconds": round(seconds, 4)})
        self._done, self._seconds = step, self._seconds + seconds
        overdue = time.monotonic() - self._checkpointed_at >= CHECKPOINT_SECONDS
        if ends_cycle or overdue or not self._state_in_memory:
            self._checkpoint()
        if ends_cycle:
            self._summarise()
            if len(self._cycles) > 1 and self._test is None:
                self._federation.note(Gain(*self._cycles[-2:]).verdict())

    def _working_clock(self) -> float:
        """Stands still while people label."""
        return time.monotonic() - self._federation.seconds_waited

    def _evaluate(self, step: int, labels: int, label_counts: dict[str, list[int]]) -> Cycle:
        federation, strategy = self._federation, self._strategy
        network, weights = federation.network, messages.from_arrays(self._arrays)
        classes, tallies = federation.run.classes, {}
        if self._test is None:
            tasks = strategy.configure_evaluate(step, self._arrays, ConfigRecord(), federation.grid)
            strategy.aggregate_evaluate(step, federation.send(tasks))
            tallies = strategy.inner.tallies
            total = Evaluation.of(Tally.total(tallies.values(), len(classes)), classes)
            covered = list(tallies)
        else:
            network.load(weights)
            probs = network.score(self._inputs(self._test)).probs
            total = Evaluation.exact(probs.cpu().numpy(), self._test.labels, classes)
            covered = [
                "validation set" if federation.settings.dataset.validation_images else TEST_SET
            ]
        held = federation.holdings()
        return Cycle(
            labels=labels,
            label_counts=label_counts,
            **total.headline(),
            evaluation=total,
            per_site={site: Evaluation.of(tally, classes) for site, tally in tallies.items()},
            withheld=sum(held[site].held_out - tally.images for site, tally in tallies.items()),
            evaluated_on=covered,
            corrections={site: each.corrections for site, each in held.items() if each.corrections},
            model_sha256=sha256_of(network.saved(weights).tensors),
        )

    def _inputs(self, test: Split) -> ImageSet:
        network, inputs = self._federation.network, test.images
        if isinstance(network, Frozen):
            ids, name = [content_id(x.tobytes()) for x in inputs], self._federation.run.backbone
            features = network.features(shared_folder(), name, ids, inputs, np.arange(len(ids)))
            return ImageSet.on(network.device, features)
        return ImageSet.on(network.device, inputs)

    def _checkpoint(self) -> None:
        federation = self._federation
        if self._state_in_memory:
            federation.save_site_state()
        state = {
            "done": self._done,
            "seconds": self._seconds,
            "digest": federation.run.digest + federation.run.backbone,
            "sites": list(federation.nodes),
            "accepted": federation.accepted,
            "consensus": federation.consensus,
            "cycles": [cycle.model_dump() for cycle in self._cycles],
        }
        arrays = messages.from_arrays(self._arrays).named("model/")
        arrays |= {f"strategy/{name}": array for name, array in self._strategy.state().items()}
        self._folder.write_checkpoint(Checkpoint(state, arrays))
        federation.checkpointed = dict(federation.accepted)
        self._checkpointed_at = time.monotonic()

    def _restore(self, checkpoint: Checkpoint) -> None:
        federation, state = self._federation, checkpoint.state
        if federation.roster is not None:  # a site that has joined since waits for the next cycle
            federation.set_members(
                {s: n for s, n in federation.nodes.items() if s in state["sites"]}
            )
        same_sites = federation.roster is not None or state["sites"] == list(federation.nodes)
        if state["digest"] != federation.run.digest + federation.run.backbone or not same_sites:
            raise FrugalfedError(
                "The model, the classes or the sites are not those of the checkpoint, whose sites "
                f"are {', '.join(state['sites'])}. Restore them, or start a new run."
            )
        self._done, self._seconds = state["done"], state["seconds"]
        self._cycles = [Cycle.model_validate(cycle) for cycle in state["cycles"]]
        self._arrays = messages.to_arrays(Weights.from_named(checkpoint.arrays, "model/"))
        federation.accepted, federation.checkpointed = state["accepted"], dict(state["accepted"])
        federation.consensus = state["consensus"]
        saved = {
            name.removeprefix("strategy/"): array
            for name, array in checkpoint.arrays.items()
            if name.startswith("strategy/")
        }
        self._strategy.load_state(self._done, saved)
        cycle, round_ = self._strategy.position(self._done)
        federation.note(f"Going on after round {round_} of cycle {cycle}.")

    def _summarise(self, **changes: Any) -> None:
        headline = {*HEADLINE, "labels", "model_sha256"}
        self._folder.update_summary(
            **self._cycles[-1].model_dump(include=headline),
            classes=self._federation.run.classes,
            cycles=tuple(self._cycles),
            seconds=round(self._seconds, 2),
            **changes,
        )

    def _finish(self) -> None:
        federation, network = self._federation, self._federation.network
        network.saved(messages.from_arrays(self._arrays)).write(self._folder.model_file)
        federation.ask(messages.Finish(run=federation.run), messages.Done, self._arrays)
        self._summarise(status="finished")
