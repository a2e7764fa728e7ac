"""A case as the page lays it out: its views, and the frames of each.

Each tab keeps the files of the one case that it scrolls through open. So memory follows the number
of readers, and not the cases that they fetch ahead.
"""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from frugalfed.client.page.desk import HOLD_SECONDS, Seat
from frugalfed.client.page.guard import Refused
from frugalfed.client.site import case_files
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.scan import scan
from frugalfed.data import images
from frugalfed.data.cases import Case, Part
from frugalfed.data.volumes import Volume

T = TypeVar("T")

MOST_VIEWS = 16  # side by side. The parts of a larger case make one long stack
MOST_TABS = 8  # that keep a case open
LARGE_AT_ONCE = 2  # files of many frames that are read for one picture each
GONE = "This case has gone."
CHANGED = "This case has changed. Reload the page."


@dataclass(frozen=True)
class View:
    """What one pane shows."""

    parts: Sequence[Part]

    def locate(self, frame: int | None) -> tuple[Part, int]:
        """A frame's part, and its number there. None is the frame to show first."""
        at = self.parts[0].middle if frame is None else frame
        for part in self.parts:
            if at < part.frames:
                return part, at
            at -= part.frames
        raise Refused(404, CHANGED)

    def described(self, names: Collection[str]) -> dict[str, Any]:
        """Only the site's `names` of parts are told. Another may be a piece of a file's name."""
        first = self.parts[0]
        frames = sum(part.frames for part in self.parts)
        alone = len(self.parts) == 1
        return {
            "name": first.name if alone and first.name in names else "",
            "frames": frames,
            "slices": first.slices if alone else frames,
            "rate": first.rate,
            "first": first.middle,
        }


def views_of(case: Case) -> list[View]:
    if len(case.parts) > MOST_VIEWS:
        return [View(case.parts)]
    return [View([part]) for part in case.parts]


@dataclass
class _Open:
    case: Case
    volumes: dict[Part, Volume] = field(default_factory=dict)
    used: float = 0

    def close(self) -> None:
        for volume in self.volumes.values():
            volume.close()


class Viewing:
    def __init__(self, site: Callable[[], SiteFolder]) -> None:
        self._site = site
        self._lock = threading.Lock()
        self._reading_large = threading.Semaphore(LARGE_AT_ONCE)
        self._open: dict[Seat, _Open] = {}  # the longest unused first

    def described(self, views: Sequence[View]) -> list[dict[str, Any]]:
        return [view.described(self._site().config.parts) for view in views]

    def with_case(self, image: str, work: Callable[[Case], T]) -> T:
        """What `work` makes of a case, also if its files have moved since the last scan."""
        try:
            if (case := case_files.files_of(self._site(), image)) is not None:
                return work(case)
        except images.Unreadable:
            pass
        scan(self._site())  # it has moved, or its request ends as gone
        if (case := case_files.files_of(self._site(), image)) is None:
            raise Refused(404, GONE)
        return work(case)

    def once(self, part: Part, work: Callable[[Volume], T]) -> T:
        """For a part of which no more may be wanted."""
        if part.frames == len(part.files):
            with self._volume(part) as volume:
                return work(volume)
        with self._reading_large, self._volume(part) as volume:
            return work(volume)

    def kept(self, seat: Seat, case: Case, part: Part) -> Volume:
        """For a part that this tab scrolls through. That closes the tab's last case."""
        with self._lock:
            before = self._open.pop(seat, None)
            own = before if before and before.case == case else _Open(case)
            own.used = time.monotonic()
            if part not in own.volumes:
                own.volumes[part] = self._volume(part)
            self._open[seat] = own
        if before and before is not own:
            before.close()
        self.tidy()
        return own.volumes[part]

    def tidy(self) -> None:
        """Close what has not been looked at for a while."""
        with self._lock:
            recent = list(self._open)[-MOST_TABS:]
            ended = [
                self._open.pop(seat)
                for seat, each in list(self._open.items())
                if seat not in recent or each.used < time.monotonic() - HOLD_SECONDS
            ]
        for each in ended:
            each.close()

    def _volume(self, part: Part) -> Volume:
        site = self._site()
        return Volume(site.images, part, case_files.reader(site))
