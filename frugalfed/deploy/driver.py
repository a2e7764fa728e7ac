"""Keeps a Flower run going on a run folder: when one dies, the next starts from the checkpoint."""

import time
from contextlib import suppress

from frugalfed.core.errors import FrugalfedError, InputError
from frugalfed.flower.commands import Control
from frugalfed.results.run_folder import RunFolder
from frugalfed.results.tail import Tail

ASK_FLOWER_SECONDS = 20  # about an attempt that has not begun; a look may start a process
STOP_SECONDS = 60
# A run is given up after this many attempts that finish no round. Older ones are forgotten, or
# a few accidents would end a run that waits weeks for labels.
MOST_FRUITLESS, FORGET_SECONDS = 4, 24 * 3600


class Driver:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._fruitless: list[float] = []  # when each attempt since the last round was started
        self._attempt: str | None = None
        self._begun, self._look_at, self._rounds = False, 0.0, 0
        self._reason = ""

    def step(self, control: Control) -> bool:
        """Start an attempt if one is needed, and return whether the run is over."""
        if self.folder.is_running():
            self._begun = True
            return False
        if self.folder.summary().status in ("finished", "failed"):
            return True
        now = time.monotonic()
        if not self._begun and now < self._look_at:
            return False
        self._look_at = now + ASK_FLOWER_SECONDS
        if self._attempt is not None and not self._begun:
            with suppress(InputError):  # a restarted SuperLink knows nothing of it
                if not control.has_ended(self._attempt):
                    return False
        if self._begun:
            self._reason = "".join(Tail(self.folder.log_file).lines()[-1:])
            self._reason = f"Its log ends: {self._reason}" if self._reason else "It was killed."
        self._end_attempt(control)
        if (rounds := len(Tail(self.folder.metrics_file).lines())) > self._rounds:
            self._fruitless, self._rounds = [], rounds
        self._fruitless = [at for at in self._fruitless if now - at < FORGET_SECONDS]
        if len(self._fruitless) >= MOST_FRUITLESS:
            self._give_up()
            return True
        self._fruitless.append(now)
        try:
            self._attempt, self._reason = control.start_run(self.folder.path), ""
        except InputError as error:
            self._reason = str(error)
        return False

    def excuse(self) -> None:
        """The attempt under way is about to end through no fault of the run's."""
        del self._fruitless[-1:]
        self._attempt, self._look_at = None, 0.0

    def stop(self, control: Control) -> None:
        self._end_attempt(control)
        deadline = time.monotonic() + STOP_SECONDS
        while self.folder.is_running() and time.monotonic() < deadline:
            time.sleep(0.2)
        with suppress(InputError), self.folder.writing():
            if self.folder.summary().status not in ("finished", "failed"):
                self.folder.update_summary(status="stopped")

    def _give_up(self) -> None:
        reason = self._reason or (
            "The server's process did not begin: `flwr log` says why. The SuperLink must run on "
            f"this machine, and be able to write {self.folder.path}."
        )
        with self.folder.writing():
            self.folder.update_summary(
                status="failed",
                error=f"{MOST_FRUITLESS} attempts in a row finished no round. {reason}",
                exit_status=FrugalfedError.exit_status,
            )

    def _end_attempt(self, control: Control) -> None:
        if self._attempt is not None:
            with suppress(InputError):
                control.stop_run(self._attempt)
        self._attempt, self._begun = None, False
