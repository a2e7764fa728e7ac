"""Reads labels that are written out: in one column or several, or as a row for each finding."""

from collections.abc import Sequence
from dataclasses import dataclass

from frugalfed.data.finding_columns import WRITE_MARKS
from frugalfed.data.finding_names import USE_FINDINGS, means_none, unlisted
from frugalfed.data.label_columns import cell_at, mark_in
from frugalfed.data.naming import BadRow, Naming
from frugalfed.data.patients import group_name, is_id
from frugalfed.data.text import folded
from frugalfed.targets.labels import JOINER, NONE, UNLABELLED, UNSURE


@dataclass(frozen=True)
class LabelCells:
    headings: dict[int, str]  # by column
    naming: Naming

    def label(self, cells: Sequence[str]) -> str:
        first, *later = (cell_at(cells, at) for at in self.headings)
        given = [cell for cell in (first, *filter(self._is_no_filler, later)) if cell]
        if self.naming.findings:
            return JOINER.join(map(self._joined, given))
        if len({self.naming.class_named(cell) or folded(cell) for cell in given}) > 1:
            raise BadRow(
                f"it has the labels {' and '.join(given)}, but an image has one class. Choose "
                f"among {', '.join(self.headings.values())} with --label-column, or {USE_FINDINGS}"
            )
        return given[0] if given else ""

    def _joined(self, cell: str) -> str:
        lines = [line for line in cell.splitlines() if line.strip()]
        if all(map(self.naming.class_named, lines)):  # in a spreadsheet, one may be below another
            return JOINER.join(lines)
        return unlisted(cell)

    def _is_no_filler(self, cell: str) -> bool:
        """A column that a row does not need may say `none`, `NA` or `-`."""
        is_filler = means_none(cell) or not is_id(group_name(cell)) or cell == "0"
        return not is_filler or (bool(cell) and self.naming.class_named(cell) is not None)


@dataclass(frozen=True)
class MarkedFinding:
    """A row names one finding, and says in another column whether the case has it."""

    finding: int
    mark: int

    def label(self, cells: Sequence[str]) -> str:
        name, cell = cell_at(cells, self.finding), cell_at(cells, self.mark)
        if not (name and cell):
            return ""
        if (mark := mark_in(cell)) is None:
            raise BadRow(f"{name} has the mark {cell!r}. {WRITE_MARKS}")
        return {1: name, 0: NONE, UNLABELLED: UNSURE + name}[mark]
