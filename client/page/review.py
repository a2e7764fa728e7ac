"""What `frugalfed review` hands to the page, which has no model of its own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from frugalfed.core.arrays import Floats


@dataclass(frozen=True)
class HeatMap:
    values: Floats  # [h, w], over the whole upright picture; above 0 speaks for the class
    caption: str


@dataclass(frozen=True)
class Review:
    doubted: Mapping[str, str]  # image -> the class that it looks like; the most doubtful first
    heat_map: Callable[[str], HeatMap] | None = None  # by image; called by one thread at a time
