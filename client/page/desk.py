"""Hands out images, so that two readers get different ones while there are enough."""

import math
import threading
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

AHEAD = 12  # images that a browser fetches, and can label through an outage
SOON = 3  # of those, how many it may reach before it is next heard from
HOLD_SECONDS = 120  # after a browser was last heard from
GRID_SECONDS = 10  # for a browser to say that it shows the grid that it was dealt


class Seat(NamedTuple):
    """One tab of a browser. Two people may share a link, and so a name."""

    who: str
    tab: str


class _Hold(NamedTuple):
    showing: Sequence[str]
    ahead: Sequence[str]
    until: float


class Desk:
    """It keeps nothing over a restart, since each browser keeps saying what it has."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._holds: dict[Seat, _Hold] = {}
        self._grids: dict[Seat, _Hold] = {}

    def _others(self, seat: Seat) -> list[tuple[Seat, _Hold]]:
        with self._lock:
            for holds in (self._holds, self._grids):
                for ended in [key for key, hold in holds.items() if hold.until < time.monotonic()]:
                    del holds[ended]
            every = (*self._holds.items(), *self._grids.items())
            return [(other, hold) for other, hold in every if other != seat]

    def on_other_screens(self, seat: Seat) -> dict[str, str]:
        """Image -> who else has it on screen."""
        return {image: other.who for other, hold in self._others(seat) for image in hold.showing}

    def taken(self, seat: Seat) -> set[str]:
        """What others have on screen, or are about to show singly."""
        holds = [hold for _, hold in self._others(seat)]
        soon = {image for hold in holds if len(hold.showing) == 1 for image in hold.ahead[:SOON]}
        return soon.union(self.on_other_screens(seat))

    def hold_grid(self, seat: Seat, images: Sequence[str]) -> None:
        with self._lock:
            self._grids[seat] = _Hold(images, (), time.monotonic() + GRID_SECONDS)

    def leave(self, seat: Seat) -> None:
        with self._lock:
            self._holds.pop(seat, None)
            self._grids.pop(seat, None)

    def deal(
        self,
        seat: Seat,
        waiting: Iterable[str],
        showing: Sequence[str],
        fetched: Sequence[str] = (),
        later: Sequence[str] = (),
        count: int = AHEAD,
    ) -> list[str]:
        """The images to show next. Those `fetched` keep their order, and `later` ones come last."""
        with self._lock:
            shown = self.on_other_screens(seat)
            # What others have fetched ahead is taken last, and from the end that they reach last.
            due: dict[str, float] = {}
            for _, hold in self._others(seat):
                for at, image in enumerate(hold.ahead):
                    due[image] = min(at, due.get(image, math.inf))
            own = showing or (self._holds[seat].showing if seat in self._holds else ())
            if len(own) != 1:
                own = ()  # a grid keeps no place in the order
            kept = {image: at for at, image in enumerate(fetched)}
            put_off = {image: at for at, image in enumerate(later)}

            def turn(image: str) -> tuple[float, ...]:
                return (
                    image not in own,
                    put_off.get(image, -1),
                    image in shown,
                    -due.get(image, math.inf),
                    kept.get(image, math.inf),
                )

            ahead = sorted(waiting, key=turn)[:count]
            self._holds[seat] = _Hold(showing or ahead[:1], ahead, time.monotonic() + HOLD_SECONDS)
            return ahead
