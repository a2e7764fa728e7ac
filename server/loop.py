"""Takes a run through its cycles, and keeps its folder so that it can resume."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from frugalfed.core.files import write_bytes
from frugalfed.data.dataset import Split
from frugalfed.nn.blueprint import SavedModel
from frugalfed.nn.device import using_threads
from frugalfed.nn.gpu import working_on
from frugalfed.protocol import messages
from frugalfed.protocol.transport import MeetAgain
from frugalfed.results import orders
from frugalfed.results.cycle import Cycle
from frugalfed.results.evaluation import HEADLINE
from frugalfed.results.label_gain import Gain
from frugalfed.results.orders import ToldToFinish
from frugalfed.results.run_folder import RunFolder
from frugalfed.rounds import cycle
from frugalfed.rounds.exchange import StartAgain
from frugalfed.rounds.federation import Federation
from frugalfed.rounds.progress import Progress
from frugalfed.server.meeting import Meeting
from frugalfed.server.scoring import Scorer
from frugalfed.server.waiting import Waiter
from frugalfed.strategies.method import Metrics, rounds_per_cycle

CHECKPOINT_SECONDS = 5.0  # between checkpoints, where sites keep their state in memory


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
        self._federation = federation
        self._folder = folder
        self._test = test
        self._meeting = Meeting(federation.transport, folder)
        self._score = Scorer(federation, folder, test)
        self._waiter = Waiter(folder, federation.transport)
        self._prepared: list[str] = []  # the sites that were last told to have the encoder
        self._real_sites = test is None
        self._state_in_memory = state_in_memory
        self._rounds = rounds_per_cycle(federation.settings)
        self._checkpointed_at = self._lap_at = time.monotonic()

    def run(self) -> None:
        federation = self._federation
        with using_threads(federation.settings.threads), working_on(federation.network.device):
            if self._folder.scoring_id is not None:
                self._score_again()
                return
            while True:
                try:
                    progress = self._all_cycles()
                    break
                except StartAgain as reason:
                    federation.note(str(reason))
                    if federation.aggregator.is_exact:
                        self._folder.return_to_cycle_start()
                    else:  # fresh noise makes one round safe to repeat, and each costs budget
                        self._folder.begin_attempt()
                except MeetAgain as reason:
                    federation.note(str(reason))
        self._finish(progress)

    def _score_again(self) -> None:
        ended = replace(cycle.no_progress(self._federation), cycles=self._folder.summary().cycles)
        while self._folder.scoring_id is not None:
            with suppress(MeetAgain):
                progress = self._meet(ended)
                self._score.again(progress)

    def _all_cycles(self) -> Progress:
        """From the checkpoint on. It returns the progress at the end of the last whole cycle."""
        progress = self._from_checkpoint()
        if progress.done and not progress.done % self._rounds:
            if not self._folder.cycle_model(len(progress.cycles)).exists():
                with suppress(ToldToFinish):
                    progress = self._meet(progress)
            self._hand_out_model(progress)
        try:
            while len(progress.cycles) < self._federation.settings.cycles:
                progress = self._cycle(progress)
        except ToldToFinish:
            last = len(progress.cycles)
            self._federation.note(f"The run ends with cycle {last}, as it was told to.")
        return progress

    def _from_checkpoint(self) -> Progress:
        federation = self._federation
        progress = cycle.no_progress(federation)
        if (checkpoint := self._folder.rewind()) is not None:
            progress = cycle.resumed(federation, Progress.from_checkpoint(checkpoint))
            if self._folder.reopened_file.exists():
                progress = self._reopened(progress)
            cycles, rounds = divmod(progress.done - 1, self._rounds)
            federation.note(f"Going on after round {rounds + 1} of cycle {cycles + 1}.")
        return progress

    def _reopened(self, progress: Progress) -> Progress:
        """Of a run that had finished. Its sites have dropped their snapshots and their state."""
        scored = replace(progress, cycles=self._folder.summary().cycles)  # perhaps scored again
        progress = replace(self._at_last_end(scored), pinned={}, accepted={}, checkpointed={})
        self._folder.keep_only(progress.to_checkpoint())
        self._folder.reopened_file.unlink()
        return progress

    def _at_last_end(self, progress: Progress) -> Progress:
        """As it was when the last whole cycle ended."""
        federation = self._federation
        last = len(progress.cycles)
        if progress.done == last * self._rounds:
            return progress
        weights = federation.model.weights_of(SavedModel.read(self._folder.cycle_model(last)))
        # A cycle that was cut short has left sums over patients. With noise, they are paid for.
        state = {} if federation.aggregator.is_exact else progress.method_state
        return replace(progress, done=last * self._rounds, weights=weights, method_state=state)

    def _meet(self, progress: Progress) -> Progress:
        """Settle the roster of the cycle that comes next, or that is under way."""
        has_trained = bool(progress.done % self._rounds)
        federation = self._meeting.again(self._federation, len(progress.cycles) + 1, has_trained)
        if federation.run != self._federation.run:
            self._federation = federation
            self._score = Scorer(federation, self._folder, self._test)
        members = federation.members()
        if federation.run.encoder and members != self._prepared:
            # Sites would ask for it with their first work, but then one after another.
            federation.tell(members, messages.Prepare(run=federation.run))
            self._prepared = members
        staying = [site for site in progress.sites if site in members]
        return replace(progress, sites=staying, attempt=self._folder.attempt())

    def _cycle(self, progress: Progress) -> Progress:
        number = len(progress.cycles) + 1
        orders.obey(self._folder)
        progress = self._meet(progress)
        federation = self._federation
        if not progress.done % self._rounds:  # else it was stopped while it trained
            if not federation.aggregator.repeats_steps:
                self._folder.mark_cycle_start()
            progress = cycle.begin(federation, progress, number, self._keep_waiting)
            write_bytes(self._folder.fixed_file(number), b"")
        progress, last_round = cycle.train(federation, progress, self._between_rounds)

        scored = self._score(progress, ends_cycle=True)
        progress = self._record(progress, last_round, scored)
        progress = self._checkpoint(replace(progress, cycles=(*progress.cycles, scored)))
        self._hand_out_model(progress)
        if number > 1 and self._real_sites and federation.aggregator.is_exact:
            federation.note(Gain(*progress.cycles[-2:]).verdict())
        self._lap()
        return progress

    def _keep_waiting(self, number: int, owed: Mapping[str, int], may_go_on: bool) -> bool:
        orders.obey(self._folder)
        self._meeting.check_unchanged(number)
        started = time.monotonic()
        keep_waiting = self._waiter(number, owed, may_go_on)
        self._lap_at += time.monotonic() - started  # the run's clock stands while people label
        return keep_waiting

    def _between_rounds(self, progress: Progress, metrics: Metrics, score_due: bool) -> Progress:
        progress = self._record(progress, metrics, self._score(progress) if score_due else None)
        overdue = time.monotonic() - self._checkpointed_at >= CHECKPOINT_SECONDS
        if overdue or not self._state_in_memory:
            progress = self._checkpoint(progress)
        orders.obey(self._folder)
        return progress

    def _hand_out_model(self, progress: Progress) -> None:
        """To the sites first, so that the run's own file shows that they have theirs."""
        federation = self._federation
        number = len(progress.cycles)
        if not (file := self._folder.cycle_model(number)).exists():
            description = progress.description
            if self._folder.settings.start_from is not None:
                description = description.started_from_another()
            if self._real_sites:
                text = description.model_dump_json()
                task = messages.Publish(run=federation.run, cycle=number, description=text)
                with suppress(ToldToFinish):  # finishing needs no site
                    federation.tell(progress.sites, task, progress.model)
            federation.model.saved_for(file.parent, progress.model, description).keep(file)
            if self._folder.model_file.exists():  # the run had finished, and that is in use
                self._folder.keep_last_model(number)
        self._folder.summarise(progress.cycles, federation.run.classes, progress.seconds)

    def _record(self, progress: Progress, metrics: Metrics, scored: Cycle | None) -> Progress:
        """Add a round's line to the run's metrics, and its time to the run's."""
        if scored is not None:
            metrics = metrics | scored.model_dump(
                include={*HEADLINE, "evaluated_on", "model_sha256"}
            )
        seconds = self._lap()
        self._folder.append_metrics(metrics | {"seconds": round(seconds, 4)})
        return replace(progress, seconds=progress.seconds + seconds)

    def _lap(self) -> float:
        """Seconds since the last call."""
        before = self._lap_at
        self._lap_at = time.monotonic()
        return self._lap_at - before

    def _checkpoint(self, progress: Progress) -> Progress:
        if self._state_in_memory:
            cycle.save_site_state(self._federation, progress)
        self._folder.write_checkpoint(progress.to_checkpoint())
        self._checkpointed_at = time.monotonic()
        return replace(progress, checkpointed=progress.accepted)

    def _finish(self, progress: Progress) -> None:
        federation = self._federation
        last = len(progress.cycles)
        members = federation.members()
        tasks = dict.fromkeys(members, messages.Finish(run=federation.run))
        # A run may have been ended early because a site is gone, so then none is waited for.
        excused = len(members) if self._folder.finish_file.exists() else 0
        with suppress(ToldToFinish, orders.ToldToGoFurther):  # while a site is awaited
            list(federation.replies(federation.exchange(tasks, messages.Done), have=excused))
        self._folder.keep_last_model(last)
        self._folder.keep_only(self._at_last_end(progress).to_checkpoint())
        self._folder.update_summary(status="finished", waiting=None)
