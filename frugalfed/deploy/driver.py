"""Keeps a Flower run going on a run folder: when one dies, the next starts from the checkpoint."""

import time
from contextlib import suppress

from frugalfed.core.errors import InputError
from frugalfed.deploy.flower_cli import Control
from frugalfed.results.run_folder import RunFolder

ASK_FLOWER_SECONDS = 20  # about an attempt that has not begun; each look starts a Python process
STOP_SECONDS = 60


class Driver:
    def __init__(self, folder: RunFolder, control: Control) -> None:
        self.folder, self._control = folder, control
        self.fruitless = 0  # attempts since the last finished round
        self._attempt: str | None = None
        self._begun, self._look_at, self._progress = False, 0.0, -1

    def step(self) -> bool:
        """Start an attempt if one is needed, and return whether the run is over."""
        if self.folder.is_running():
            self._begun = True
            return False
        if self.folder.summary().status in ("finished", "failed"):
            return True
        if not self._begun and time.monotonic() < self._look_at:
            return False
        self._look_at = time.monotonic() + ASK_FLOWER_SECONDS
        if self._attempt is not None and not self._begun:
            with suppress(InputError):  # a restarted SuperLink knows nothing of it
                if not self._control.has_ended(self._attempt):
                    return False
        self._end_attempt()
        metrics = self.folder.metrics_file
        progress = metrics.stat().st_size if metrics.exists() else 0
        self.fruitless, self._progress = 1 + self.fruitless * (progress == self._progress), progress
        self._attempt = self._control.start_run(self.folder.path)
        return False

    def stop(self) -> None:
        self._end_attempt()
        deadline = time.monotonic() + STOP_SECONDS
        while self.folder.is_running() and time.monotonic() < deadline:
            time.sleep(0.2)
        with suppress(InputError), self.folder.writing():
            if self.folder.summary().status not in ("finished", "failed"):
                self.folder.update_summary(status="stopped")

    def _end_attempt(self) -> None:
        if self._attempt is not None:
            with suppress(InputError):
                self._control.stop_run(self._attempt)
        self._attempt, self._begun = None, False
