"""Tells the operator when a run ends, fails, or has waited too long for a site."""

import json
import logging
import subprocess
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

import httpx

from frugalfed.core.errors import InputError
from frugalfed.results.absences import absent_from
from frugalfed.results.evaluation import score_text
from frugalfed.results.run_folder import RunFolder

log = logging.getLogger(__name__)

CALL_SECONDS = 60
PAUSE_SECONDS = (0, 10, 60, 600)  # before each try


@dataclass
class Events:
    hook: str | None = None  # a shell command, which gets the event on its standard input
    webhook: str | None = None
    patience_minutes: float = 60
    _told: set[tuple[Path, str, str]] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.webhook and not self.webhook.startswith(("http://", "https://")):
            raise InputError("The webhook must be a URL that starts with http:// or https://.")
        if not 0 <= self.patience_minutes < 1e9:
            raise InputError("The patience must be a number of minutes, from 0.")

    def ended(self, folder: RunFolder) -> None:
        summary = folder.summary()
        if summary.status != "finished":
            self.failed(folder.path, str(summary.error))
            return
        score = score_text(summary.accuracy, summary.auc)
        score = score and f", with {score}"
        self._tell("finished", folder.path, f"{folder.path} has finished{score}.")

    def failed(self, run: Path, reason: str) -> None:
        self._tell("failed", run, f"{run} has failed: {reason}")

    def watch(self, folder: RunFolder) -> None:
        """Tell of each wait once."""
        limit = datetime.now(UTC) - timedelta(minutes=self.patience_minutes)
        overdue = {
            (folder.path, site, each["since"]): each["reason"]
            for site, each in absent_from(folder).items()
            if each["awaited"] and datetime.fromisoformat(each["since"]) <= limit
        }
        for key in sorted(overdue.keys() - self._told):
            run, site, since = key
            text = f"{run} has waited for {site} since {since}: {overdue[key]}"
            self._tell("waiting", run, text, site=site)
        self._told = {key for key in self._told if key[0] != folder.path} | set(overdue)

    def _tell(
        self, kind: Literal["finished", "failed", "waiting"], run: Path, text: str, **more: Any
    ) -> None:
        log.log(logging.ERROR if kind == "failed" else logging.INFO, "%s", text)
        event = json.dumps({"event": kind, "run": str(run), "text": text, **more}).encode()
        for name, send in (("hook", self._run_hook), ("webhook", self._post)):
            if getattr(self, name):  # in a thread, so that a slow one holds up no run
                threading.Thread(target=_insist, args=(name, send, event), daemon=True).start()

    def _run_hook(self, event: bytes) -> str | None:
        try:
            done = subprocess.run(str(self.hook), shell=True, input=event, timeout=CALL_SECONDS)
        except subprocess.TimeoutExpired:
            return f"it took over {CALL_SECONDS} s"
        return f"it ended with status {done.returncode}" if done.returncode else None

    def _post(self, event: bytes) -> str | None:
        """The reason leaves out the URL, which is often a secret."""
        headers = {"content-type": "application/json"}
        try:
            answer = httpx.post(
                str(self.webhook), content=event, headers=headers, timeout=CALL_SECONDS
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            return type(error).__name__
        return None if answer.is_success else f"it answered {answer.status_code}"


def _insist(name: str, send: Callable[[bytes], str | None], event: bytes) -> None:
    for number, pause in enumerate(PAUSE_SECONDS, 1):
        time.sleep(pause)
        if (problem := send(event)) is None:
            return
        log.warning(
            "The %s failed, at try %d of %d: %s.", name, number, len(PAUSE_SECONDS), problem
        )
