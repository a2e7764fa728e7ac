"""The sites that a deployed run is missing: now in `absent.json`, and as they change in its log."""

import json
import time
from collections import defaultdict
from datetime import UTC, datetime
from typing import TypedDict

from frugalfed.core.files import write_json
from frugalfed.results.run_folder import RunFolder

ABSENT_FILE = "absent.json"
MOST_LINES, WITHIN_SECONDS = 20, 24 * 3600  # per site, so that a bad link cannot fill the log
REASON_LENGTH = 500


class Absence(TypedDict):
    since: str
    awaited: bool  # the run cannot go on without it
    reason: str


def absent_from(folder: RunFolder) -> dict[str, Absence]:
    """Of a run that is going."""
    try:
        found: dict[str, Absence] = json.loads((folder.path / ABSENT_FILE).read_bytes())
    except FileNotFoundError:
        return {}
    return found if folder.is_running() else {}


def awaited_by(folder: RunFolder) -> dict[str, str]:
    """The sites that the run cannot go on without, each with the reason why it is missing."""
    absent = sorted(absent_from(folder).items())
    return {site: each["reason"] for site, each in absent if each["awaited"]}


def one_line(text: str) -> str:
    """A site's text, short and without terminal controls."""
    return "".join(c if c.isprintable() else " " for c in text[:REASON_LENGTH])


class Absences:
    def __init__(self, folder: RunFolder) -> None:
        self._folder, self._file = folder, folder.path / ABSENT_FILE
        self._absent: dict[str, Absence] = {}
        self._noted_at: dict[str, list[float]] = defaultdict(list)
        self._file.unlink(missing_ok=True)

    def missed(self, site: str, reason: str, needed: int | None = None) -> None:
        """It is left out, or with `needed` it is awaited. A site gone for weeks takes one line."""
        reason = one_line(reason)
        before, awaited = self._absent.get(site), needed is not None
        if before is not None and before["awaited"] == awaited:
            since = before["since"]
        else:
            since = datetime.now(UTC).isoformat(timespec="seconds")
        if (absence := Absence(since=since, awaited=awaited, reason=reason)) != before:
            self._absent[site] = absence
            fate = f"is awaited, since {needed} sites must answer" if awaited else "is left out"
            self._changed(site, f"{site} {fate}: {reason}")

    def back(self, site: str) -> None:
        if self._absent.pop(site, None):
            self._changed(site, f"{site} is back.")

    def keep_only(self, sites: list[str]) -> None:
        for site in self._absent.keys() - sites:
            del self._absent[site]
            self._changed(site, f"{site} is no longer in the federation.")

    def _changed(self, site: str, text: str) -> None:
        write_json(self._file, self._absent)
        now, times = time.monotonic(), self._noted_at[site]
        if times and now - times[0] > WITHIN_SECONDS:
            times.clear()
        if len(times) < MOST_LINES:
            times.append(now)
            if len(times) == MOST_LINES:
                text += f" {site} comes and goes: for up to a day, only `frugalfed status` says so."
            self._folder.append_log(text)
