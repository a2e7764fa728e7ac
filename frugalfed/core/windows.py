"""CT's windows: the ranges of Hounsfield units that are shown from black to white."""

import math

AUTO = "auto"
# Each has a level, which is its middle, and a width.
WINDOWS = {
    "lung": (-600.0, 1500.0),
    "soft": (40.0, 400.0),
    "liver": (60.0, 160.0),
    "brain": (40.0, 80.0),
    "bone": (400.0, 1800.0),
    "wide": (250.0, 2500.0),
}
# As red, green and blue: all from air to bone, and twice more the tissues that differ by little.
AUTO_WINDOWS = ("wide", "soft", "brain")


def ranges_of(window: str) -> list[tuple[float, float]]:
    """The values that are black and white: once, or for `auto` once for each colour."""
    names = AUTO_WINDOWS if window == AUTO else (window,)
    windows = [WINDOWS.get(name) or _level_and_width(name) for name in names]
    return [(level - width / 2, level + width / 2) for level, width in windows]


def checked_window(window: str) -> str:
    """For a setting's validator."""
    ranges_of(window)
    return window


def _level_and_width(text: str) -> tuple[float, float]:
    try:
        level, width = map(float, text.split("/"))
    except ValueError:
        level = width = math.nan
    if not (math.isfinite(level) and 0 < width < math.inf):
        raise ValueError(f"give {AUTO}, {', '.join(WINDOWS)}, or LEVEL/WIDTH such as 40/400")
    return level, width
