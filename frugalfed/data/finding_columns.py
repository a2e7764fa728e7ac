"""Reads a sheet that has a column for each finding, as CheXpert and ODIR publish."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from frugalfed.data.finding_names import means_none
from frugalfed.data.label_columns import cell_at, mark_in, mostly_marks
from frugalfed.data.naming import BadRow, Naming
from frugalfed.data.text import folded
from frugalfed.targets.labels import JOINER, NONE, UNLABELLED, UNSURE

WRITE_MARKS = "Write 1 for present, 0 for absent, or -1 for `cannot tell`"
_BESIDE_NONE = "support devices"  # CheXpert marks them in cases with no finding too
# Sheets have these as 0 and 1 too. With a list of findings, nothing need be guessed.
_NO_FINDINGS = re.compile(
    r"(patient )?(sex|gender|male|female|age)|smok.*|fold|k ?fold|train|test|val|valid|is .*"
    r"|id|index|unnamed.*|follow up.*|visit"
)


@dataclass(frozen=True)
class FindingColumns:
    """A blank cell is absent, as in CheXpert, unless the whole row is blank."""

    findings: dict[int, str]  # by column
    none: dict[int, str]  # such as `No Finding`
    others: dict[int, str]  # of marks too, but on no list
    missing: tuple[str, ...]  # the findings that have no column
    others_are_findings: bool  # so that a row with a mark under one of them has been read

    @classmethod
    def find(
        cls,
        headings: Mapping[int, str],
        rows: Sequence[Sequence[str]],
        naming: Naming,
        skip_others: bool,
    ) -> "FindingColumns | None":
        """`headings` are those of the columns that have no other use."""
        none = {at: heading for at, heading in headings.items() if means_none(heading)}
        rest = {at: heading for at, heading in headings.items() if at not in none}
        marked = {at: heading for at, heading in rest.items() if mostly_marks(rows, at, heading)}
        if naming.classes:
            findings = {at: name for at in rest if (name := naming.class_named(rest[at]))}
        else:
            findings = {at: name for at, name in marked.items() if _may_be_finding(name)}
        findings = _without_unfilled(findings, rows)
        others = {at: heading for at, heading in marked.items() if at not in findings}
        missing = tuple(name for name in naming.classes if name not in findings.values())
        return cls(findings, none, others, missing, skip_others) if findings else None

    def notes(self, rows: Sequence[Sequence[str]]) -> list[str]:
        notes = []
        if self.missing:
            names = ", ".join(self.missing)
            notes.append(f"it says nothing of {names}, which has no column or an empty one.")
        if self.others and not self.others_are_findings:
            notes.append(f"these columns are not read: {', '.join(self.others.values())}.")
        given = ([cell_at(cells, at) for at in self.findings] for cells in rows)
        if any("" in cells and any(cells) for cells in given):
            notes.append("beside a mark, a blank cell means absent. For `cannot tell`, write -1.")
        return notes

    def label(self, cells: Sequence[str]) -> str:
        marks = self._marks(cells, self.findings)
        says_none = self._marks(cells, self.none)
        has_others = self.others_are_findings and any(cell_at(cells, at) for at in self.others)
        if not (marks or says_none or has_others):
            return ""
        present = [name for name, mark in marks if mark == 1]
        clashing = [name for name in present if folded(name) != _BESIDE_NONE]
        for heading, mark in says_none:
            if mark == 1 and clashing:
                raise BadRow(f"it has a 1 under both {heading} and {clashing[0]}. Keep one")
        unsure = [UNSURE + name for name, mark in marks if mark == UNLABELLED]
        return JOINER.join([*present, *unsure]) or NONE

    @staticmethod
    def _marks(cells: Sequence[str], columns: Mapping[int, str]) -> list[tuple[str, int]]:
        marks = []
        for at, name in columns.items():
            if cell := cell_at(cells, at):
                if (mark := mark_in(cell)) is None:
                    raise BadRow(f"the column {name} has {cell!r}. {WRITE_MARKS}")
                marks.append((name, mark))
        return marks


def _without_unfilled(findings: dict[int, str], rows: Sequence[Sequence[str]]) -> dict[int, str]:
    """Where every other cell has its 0 or 1, an empty column is one that nobody has done yet."""
    filled = {at: name for at, name in findings.items() if any(cell_at(row, at) for row in rows)}
    if len(filled) in (0, len(findings)):
        return findings
    given = [cells for row in rows if any(cells := [cell_at(row, at) for at in filled])]
    writes_zeros = any(mark_in(cell) == 0 for cells in given for cell in cells)
    return filled if writes_zeros and all(map(all, given)) else findings


def _may_be_finding(heading: str) -> bool:
    return not _NO_FINDINGS.fullmatch(re.sub(r"[\W_]+", " ", folded(heading)).strip())
