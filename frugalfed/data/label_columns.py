"""Finds the labels in a sheet that has no column of that name."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from frugalfed.core.errors import InputError
from frugalfed.data.table import UNCOMPUTED
from frugalfed.data.text import folded, numbers

IsClass = Callable[[str], object]  # true of a text that names a class

# What Label Studio adds to each task in its flat exports.
BOOKKEEPING = (
    *("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement"),
    *("inner_id", "project", "reviews", "state"),
)
USUAL_FIELDS = ("label", "choice")  # ours, and that of Label Studio's own template
_WORDS = dict.fromkeys(("1", "true", "yes", "y", "x", "wahr", "vrai"), True) | dict.fromkeys(
    ("0", "false", "no", "n", "falsch", "faux"), False
)


def _mark(cell: str) -> bool | None:
    """Whether a cell says yes or no. None if it says neither."""
    if (mark := _WORDS.get(text := folded(cell))) is not None:
        return mark
    found = numbers(text)
    return True if "1" in found else False if "0" in found else None


def cell_at(cells: Sequence[str], at: int) -> str:
    return cells[at].strip() if at < len(cells) else ""


@dataclass(frozen=True)
class OneHot:
    """A column for each class, with a 1 in that of the image's class, as ISIC publishes."""

    classes: dict[int, str]  # by column

    @classmethod
    def find(
        cls, headings: Mapping[int, str], rows: Sequence[Sequence[str]], is_class: IsClass | None
    ) -> "OneHot | None":
        """`headings` are those of the columns that have no other use."""
        marked: dict[int, set[int]] = {}  # for each column that is mostly marks, the rows with a 1
        for at in headings:
            cells = [cell_at(row, at) for row in rows]
            marks = {cell: _mark(cell) for cell in set(cells) - {"", headings[at]}}
            given = [marks[cell] for cell in cells if cell in marks]
            if given and 2 * given.count(None) <= len(given):
                marked[at] = {number for number, cell in enumerate(cells) if marks.get(cell)}
        named = {at for at in headings if is_class and is_class(headings[at])}
        if len(named) < 2:
            counts = list(Counter(row for some in marked.values() for row in some).values())
            exclusive = len(marked) > 1 and counts.count(1) > 0.9 * len(counts)
            return cls({at: headings[at] for at in marked}) if exclusive else None
        # Of other such columns, `smoker` shares rows with the classes, while a further class has
        # rows of its own. Those must be named as unknown labels.
        taken = set().union(*(marked.get(at, ()) for at in named))
        named |= {at for at, ones in marked.items() if ones and not ones & taken}
        return cls({at: headings[at] for at in sorted(named)})

    def label(self, cells: Sequence[str]) -> tuple[str, str | None]:
        """A row's label, and what is wrong with it."""
        given = [(name, cell) for at, name in self.classes.items() if (cell := cell_at(cells, at))]
        ones = []
        for name, cell in given:
            if cell == UNCOMPUTED:
                return cell, None
            if (mark := _mark(cell)) is None:
                return "", f"the column {name} has {cell!r}. Write 1 for the class, and 0 elsewhere"
            ones += [name] * mark
        if len(ones) > 1:
            return (
                "",
                f"it has a 1 under {' and '.join(ones)}, but an image has one class. Keep one",
            )
        if given and not ones:
            return "", "no class has a 1. Give one a 1, or empty the 0s to leave it unlabelled"
        return "".join(ones), None


def answer_field(
    name: str, fields: Mapping[str, Collection[str]], is_class: IsClass | None
) -> str | None:
    """Which of a Label Studio export's fields, each given with its values, holds the answers.

    A project names that field as it likes, and flat exports mix it with the tasks' own data.
    """
    filled = {field: {each for each in values if each} for field, values in fields.items()}
    filled = {field: some for field, some in filled.items() if some and field not in BOOKKEEPING}
    fitting = [
        field
        for field, values in filled.items()
        if is_class and 2 * sum(bool(is_class(each)) for each in values) >= len(values)
    ]
    found = _usual(fitting) or fitting or _usual(filled)
    if len(found) > 1:
        raise InputError(
            f"{name}: the fields {' and '.join(found)} could each hold the answers. "
            "Choose with --label-column."
        )
    return found[0] if found else None


def _usual(fields: Iterable[str]) -> list[str]:
    return [field for field in fields if folded(field) in USUAL_FIELDS]


def no_answer(name: str, fields: Iterable[str]) -> str:
    others = ", ".join(field for field in fields if field not in BOOKKEEPING)
    return (
        f"{name} has no usable answer: no annotation has a choice that names a class. "
        + (f"If one of the fields {others} has them, name it with --label-column. " * bool(others))
        + "Export a project whose tasks were answered in a Choices field."
    )
