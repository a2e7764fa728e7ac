"""Finds the labels in a sheet that has no column of that name."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from frugalfed.core.errors import InputError
from frugalfed.data.finding_names import USE_FINDINGS, IsClass, means_none
from frugalfed.data.naming import CANNOT_TELL, BadRow, Naming
from frugalfed.data.sheet_headings import ASKED_COLUMN
from frugalfed.data.text import folded, numbers
from frugalfed.targets.labels import UNLABELLED

# What Label Studio adds to each task in its flat exports.
BOOKKEEPING = (
    *("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement"),
    *("inner_id", "project", "reviews", "state", ASKED_COLUMN),
)
USUAL_FIELDS = ("label", "choice")  # ours, and that of Label Studio's own template
_MARKS = {
    1: ("1", "true", "yes", "y", "x", "wahr", "vrai", "ja", "oui", "present", "positive", "\u2713"),
    0: ("0", "false", "no", "n", "falsch", "faux", "nein", "non", "absent", "negative"),
    UNLABELLED: ("-1", "uncertain", "unsure", "unknown", "u", *CANNOT_TELL),
}
_WORDS = {word: mark for mark, words in _MARKS.items() for word in words}


@lru_cache(maxsize=1024)
def mark_in(cell: str) -> int | None:
    """1 for yes, 0 for no, UNLABELLED for "cannot tell", and None if a cell says none of these."""
    text = folded(cell)
    return next((_WORDS[each] for each in (text, *numbers(text)) if each in _WORDS), None)


def cell_at(cells: Sequence[str], at: int) -> str:
    """Databases export `="007"`, so that a spreadsheet keeps the zeros."""
    cell = cells[at].strip() if at < len(cells) else ""
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell


def mostly_marks(rows: Sequence[Sequence[str]], at: int, heading: str) -> bool:
    given = Counter(cell_at(row, at) for row in rows)
    del given[""], given[heading]
    marks = sum(count for cell, count in given.items() if mark_in(cell) is not None)
    return bool(given) and 2 * marks >= given.total()


@dataclass(frozen=True)
class OneHot:
    """A column for each class, with a 1 in that of the image's class, as ISIC publishes."""

    classes: dict[int, str]  # by column

    @classmethod
    def find(
        cls, headings: Mapping[int, str], rows: Sequence[Sequence[str]], is_class: IsClass | None
    ) -> "OneHot | None":
        """`headings` are those of the columns that have no other use."""
        marked = {  # for each column that is mostly marks, the rows with a 1
            at: {number for number, row in enumerate(rows) if mark_in(cell_at(row, at)) == 1}
            for at in headings
            if mostly_marks(rows, at, headings[at])
        }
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

    def label(self, cells: Sequence[str]) -> str:
        given = [(name, cell) for at, name in self.classes.items() if (cell := cell_at(cells, at))]
        ones = []
        for name, cell in given:
            if (mark := mark_in(cell)) not in (0, 1):
                hint = f", or {USE_FINDINGS}" if mark == UNLABELLED else ""
                raise BadRow(
                    f"the column {name} has {cell!r}. Write 1 for the class, and 0 elsewhere{hint}"
                )
            ones += [name] * (mark == 1)
        if len(ones) > 1:
            raise BadRow(
                f"it has a 1 under {' and '.join(ones)}, but an image has one class. "
                f"Keep one, or {USE_FINDINGS}"
            )
        if given and not ones:
            raise BadRow(
                "no class has a 1. Give one a 1, empty the 0s to leave it unlabelled, "
                f"or {USE_FINDINGS}"
            )
        return "".join(ones)


def answer_field(name: str, fields: Mapping[str, Collection[str]], naming: Naming) -> str | None:
    """Which of a Label Studio export's fields, each given with its values, holds the answers.

    A project names that field as it likes, and flat exports mix it with the tasks' own data.
    """
    filled = {field: {each for each in values if each} for field, values in fields.items()}
    filled = {field: some for field, some in filled.items() if some and field not in BOOKKEEPING}
    fitting = [
        field
        for field, values in filled.items()
        if 2 * sum(_is_answer(each, naming) for each in values) >= len(values)
    ]
    found = _usual(fitting) or fitting or _usual(filled)
    if len(found) > 1:
        raise InputError(
            f"{name}: the fields {' and '.join(found)} could each hold the answers. "
            "Choose with --label-column."
        )
    return found[0] if found else None


def _is_answer(value: str, naming: Naming) -> bool:
    names = naming.names_in(value)
    return any(naming.class_named(name) or (naming.findings and means_none(name)) for name in names)


def _usual(fields: Iterable[str]) -> list[str]:
    return [field for field in fields if folded(field) in USUAL_FIELDS]


def no_answer(name: str, fields: Iterable[str]) -> str:
    others = ", ".join(field for field in fields if field not in BOOKKEEPING)
    return (
        f"{name} has no usable answer: no annotation has a choice that names a class. "
        + (f"If one of the fields {others} has them, name it with --label-column. " * bool(others))
        + "Export a project whose tasks were answered in a Choices field."
    )
