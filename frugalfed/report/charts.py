"""Figures as SVG."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

MOST_NAMES, MOST_NUMBERS = 30, 15  # in a legend or along an axis; along a side of a grid


@dataclass(frozen=True)
class Series:
    x: Sequence[float]
    y: Sequence[float]
    spread: Sequence[float] | None = None


@contextmanager
def _axes(out: io.BytesIO, width: float, height: float) -> Iterator[Axes]:
    # Users' names stay text: no formulas, and the browser's own fonts for any script.
    style = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10}
    with matplotlib.rc_context(style), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        figure = Figure((width, height), layout="constrained")
        yield figure.subplots()
        figure.savefig(out, format="svg", metadata={"Date": None, "Creator": None})


def lines(series: Mapping[str, Series], x: str, y: str) -> bytes:
    out, drawn = io.BytesIO(), []
    with _axes(out, 9.5, 4) as axes:
        dashes = cycle(style for style in ("-", "--", ":") for _ in range(10))
        for each, dash in zip(series.values(), dashes, strict=False):
            drawn += axes.plot(each.x, each.y, dash, marker="o" if len(each.x) < 25 else "", ms=4)
            if each.spread is not None:
                low, high = np.subtract(each.y, each.spread), np.add(each.y, each.spread)
                axes.fill_between(each.x, low, high, color=drawn[-1].get_color(), alpha=0.1, lw=0)
        axes.set(xlabel=x, ylabel=y)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        if 1 < len(series) <= MOST_NAMES:
            place = {"bbox_to_anchor": (1, 1), "ncols": 1 + len(series) // 18, "frameon": False}
            axes.legend(drawn, list(series), loc="upper left", **place)
    return out.getvalue()


def dots(values: Mapping[str, Sequence[float]], x: str) -> bytes:
    """A row per name, with a dot per value and a bar at their mean."""
    out = io.BytesIO()
    with _axes(out, 9.5, 0.9 + 0.3 * len(values)) as axes:
        for row, each in enumerate(values.values()):
            axes.plot(each, [row] * len(each), "o", color="C0", alpha=0.5)
            axes.plot(np.mean(each), row, "|", color="black", ms=14, mew=2)
        axes.set_yticks(range(len(values)), list(values))
        axes.set(xlabel=x, ylim=(len(values) - 0.5, -0.5))
        axes.grid(alpha=0.25)
    return out.getvalue()


def grid(values: ArrayLike, rows: Sequence[str], columns: Sequence[str], x: str, y: str) -> bytes:
    """Counts, each shaded by its share of its row."""
    out, counts = io.BytesIO(), np.asarray(values)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    with _axes(out, min(9.5, 3 + 0.55 * len(columns)), min(8, 2 + 0.35 * len(rows))) as axes:
        axes.imshow(shares, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
        axes.set(xlabel=x, ylabel=y)
        if len(columns) <= MOST_NAMES:
            axes.set_xticks(range(len(columns)), columns, rotation=35, ha="right")
        if len(rows) <= MOST_NAMES:
            axes.set_yticks(range(len(rows)), rows)
        if max(counts.shape) <= MOST_NUMBERS:
            for row, column in np.argwhere(counts):
                colour = "white" if shares[row, column] > 0.55 else "black"
                axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    return out.getvalue()
