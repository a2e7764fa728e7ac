"""Hands out open requests, so that two people get different images while there are enough."""

import math
import threading
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

AHEAD = 12  # images that a browser fetches, and can label through an outage
HOLD_SECONDS = 120  # after a browser was last heard from


class _Hold(NamedTuple):
    showing: Sequence[str]
    ahead: Sequence[str]
    at: float


class Desk:
    """It keeps nothing over a restart, since each browser keeps saying what it has."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._holds: dict[str, _Hold] = {}

    def _others(self, who: str) -> dict[str, _Hold]:
        with self._lock:
            oldest = time.monotonic() - HOLD_SECONDS
            return {name: h for name, h in self._holds.items() if name != who and h.at > oldest}

    def on_other_screens(self, who: str) -> dict[str, str]:
        """Image -> who else has it on screen."""
        return {image: name for name, h in self._others(who).items() for image in h.showing}

    def deal(
        self,
        who: str,
        waiting: Iterable[str],
        showing: Sequence[str],
        fetched: Sequence[str] = (),
        count: int = AHEAD,
    ) -> list[str]:
        """The images that this person should see next. Those already `fetched` keep their order."""
        with self._lock:
            shown = self.on_other_screens(who)
            # What others have fetched ahead is taken last, and from the end that they reach last.
            due: dict[str, float] = {}
            for hold in self._others(who).values():
                for at, image in enumerate(hold.ahead):
                    due[image] = min(at, due.get(image, math.inf))
            own = showing or (self._holds[who].showing if who in self._holds else ())
            own = own if len(own) == 1 else ()  # a grid keeps no place in the order

            kept = {image: at for at, image in enumerate(fetched)}

            def turn(image: str) -> tuple[bool, bool, float, float]:
                theirs, mine = due.get(image, math.inf), kept.get(image, math.inf)
                return image not in own, image in shown, -theirs, mine

            ahead = sorted(waiting, key=turn)[:count]
            self._holds[who] = _Hold(showing or ahead[:1], ahead, time.monotonic())
            return ahead
