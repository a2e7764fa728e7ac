"""Figures as SVG."""

import io
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from frugalfed.core.arrays import Floats, Integers
from frugalfed.results import evaluation

MOST_NAMES, MOST_NUMBERS = 30, 15  # in a legend or along an axis; along a side of a grid
SMALL = 3.6, 2.3  # inches: a picture whose text a phone shows at full size
LONGEST_NAME = 20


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
        _plain(axes)
        if 1 < len(series) <= MOST_NAMES:
            place = {"bbox_to_anchor": (1, 1), "ncols": 1 + len(series) // 18, "frameon": False}
            axes.legend(drawn, list(series), loc="upper left", **place)
    return out.getvalue()


def _plain(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def _errors(figures: Sequence[evaluation.Figure]) -> tuple[Floats, Floats]:
    value, low, high = 100 * np.array([(f.value, f.low, f.high) for f in figures]).T
    return value, np.maximum(0, [value - low, high - value])


def _short(names: Iterable[str]) -> list[str]:
    half = LONGEST_NAME // 2  # long names often begin alike
    return [n if len(n) <= LONGEST_NAME else f"{n[:half]}…{n[1 - half :]}" for n in names]


def intervals(figures: Mapping[str, evaluation.Figure], x: str, chance: float = 0) -> bytes:
    """A bar per share, with its interval. A line marks the share that `chance` gets."""
    out, (value, errors) = io.BytesIO(), _errors([*figures.values()])
    names = _short(figures)
    with _axes(out, SMALL[0], min(SMALL[1], 0.8 + 0.4 * len(names))) as axes:
        axes.barh(range(len(names)), value, 0.6, xerr=errors, color="#9cc3e6", capsize=3)
        if chance:
            axes.axvline(100 * chance, color="black", lw=1, ls=":")
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel=x, xlim=(0, 101), ylim=(len(names) - 0.5, -0.5))
        _plain(axes)
    return out.getvalue()


def steps(at: Sequence[int], figures: Sequence[evaluation.Figure], x: str, y: str) -> bytes:
    """Shares along a line, each with its interval."""
    out, (value, errors) = io.BytesIO(), _errors(figures)
    with _axes(out, *SMALL) as axes:
        axes.errorbar(at, value, errors, fmt="o-", ms=4, capsize=3, elinewidth=1)
        axes.set(xlabel=x, ylabel=y, xlim=(0, 1.08 * max(1, *at)))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        _plain(axes)
    return out.getvalue()


def gains(figures: Mapping[str, evaluation.Figure], x: str) -> bytes:
    """A dot per difference, with its interval, and a line at no difference."""
    out, (value, errors) = io.BytesIO(), _errors([*figures.values()])
    with _axes(out, SMALL[0], min(SMALL[1], 0.8 + 0.4 * len(value))) as axes:
        axes.axvline(0, color="black", lw=1)
        axes.errorbar(value, range(len(value)), xerr=errors, fmt="o", ms=4, capsize=3)
        axes.set_yticks(range(len(value)), _short(figures))
        axes.set(xlabel=x, ylim=(len(value) - 0.5, -0.5))
        _plain(axes)
    return out.getvalue()


def reliability(confidence: Floats, right: Floats, counts: Integers) -> bytes:
    """A dot's area shows its cases. A calibrated model's dots lie on the line."""
    out = io.BytesIO()
    with _axes(out, *SMALL) as axes:
        axes.plot([0, 100], [0, 100], ":", color="grey")
        axes.scatter(100 * confidence, 100 * right, 8 + 120 * counts / counts.max())
        axes.set(xlabel="Confidence (%)", ylabel="Right (%)")
        _plain(axes)
    return out.getvalue()


def shares(
    curves: Mapping[str, tuple[Floats, Floats]], x: str, y: str, style: str = "default"
) -> bytes:
    """Lines from 0 to 1 on both axes."""
    out = io.BytesIO()
    with _axes(out, 7, 4.2) as axes:
        drawn = [axes.plot(100 * a, 100 * b, drawstyle=style)[0] for a, b in curves.values()]
        axes.set(xlabel=x, ylabel=y, xlim=(-1, 101), ylim=(-1, 101))
        axes.legend(drawn, list(curves), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        _plain(axes)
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


def both_ways(values: Mapping[str, Floats], right: str, left: str) -> bytes:
    """A row per name, whose two percentages are bars in opposite directions."""
    out, (first, second) = io.BytesIO(), np.transpose(list(values.values()))
    with _axes(out, 7, 1.1 + 0.35 * len(values)) as axes:
        rows = range(len(values))
        axes.barh(rows, -second, 0.6, color="white", edgecolor="black", hatch="///", label=left)
        axes.barh(rows, first, 0.6, color="#9cc3e6", label=right)
        axes.set_yticks(rows, list(values))
        axes.set(xlabel="Cycles (%)", xlim=(-100, 100), ylim=(len(values) - 0.5, -0.5))
        axes.xaxis.set_major_formatter(lambda x, _: f"{abs(x):.0f}")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        _plain(axes)
    return out.getvalue()


def grid(values: ArrayLike, rows: Sequence[str], columns: Sequence[str], x: str, y: str) -> bytes:
    """Counts, each shaded by its share of its row."""
    out, counts = io.BytesIO(), np.asarray(values)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    darkest = 1 if len(columns) <= MOST_NAMES else shares.max() or 1  # many shares are all small
    with _axes(out, min(9.5, 3 + 0.55 * len(columns)), min(8, 2 + 0.35 * len(rows))) as axes:
        axes.imshow(shares, "Blues", vmin=0, vmax=darkest, aspect="auto", interpolation="none")
        axes.set(xlabel=x, ylabel=y, xticks=[], yticks=[])
        if len(columns) <= MOST_NAMES:
            axes.set_xticks(range(len(columns)), columns, rotation=35, ha="right")
        if len(rows) <= MOST_NAMES:
            axes.set_yticks(range(len(rows)), rows)
        if max(counts.shape) <= MOST_NUMBERS:
            for row, column in np.argwhere(counts):
                colour = "white" if shares[row, column] > 0.55 else "black"
                axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    return out.getvalue()
