"""Works out from a sheet's header, and the lines below it, what each column holds."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

from frugalfed.core.errors import InputError
from frugalfed.data.finding_columns import FindingColumns
from frugalfed.data.finding_names import USE_FINDINGS
from frugalfed.data.image_files import SUFFIXES, split_suffix
from frugalfed.data.label_columns import OneHot, answer_field, cell_at, mostly_marks, no_answer
from frugalfed.data.naming import Naming
from frugalfed.data.patients import group_name, is_id
from frugalfed.data.sheet_headings import (
    HEADINGS,
    SIDES,
    columns_by_role,
    key_of,
    stem_and_qualifier,
)
from frugalfed.data.sheet_labels import LabelCells, MarkedFinding

CHOSEN_ROLES = ("image", "label", "group", "case", "part", "confidence")  # by --ROLE-column
_NO_VIEW = re.compile(r"mask|seg|preview|thumb|overlay|annot|roi|truth|^gt$")
_ROWS_SAMPLED = 20


class LabelReader(Protocol):
    def label(self, cells: Sequence[str]) -> str:
        """A row's label as one cell would have it, or a `BadRow`."""


@dataclass(frozen=True)
class Reading:
    """What a sheet is read for."""

    naming: Naming
    chosen: Mapping[str, str]  # headings by role, as the user gave them
    skip_other_findings: bool = False


@dataclass(frozen=True)
class Layout:
    """One case of each line."""

    places: dict[str, int]  # by role, other than the images and labels
    images: dict[int, str]  # each column that names a file, with the name of its part
    labels: LabelReader | None
    note: str


def layouts_of(
    name: str, number: int, header: list[str], body: list[list[str]], reading: Reading
) -> list[Layout]:
    """There is none if the line is no header after all, and two if each eye has its own label."""
    return _Finder(name, number, header, body, reading).layouts()


def may_be_header(header: list[str], chosen: Mapping[str, str]) -> bool:
    found = columns_by_role(header, chosen)
    if "image" in chosen:
        return bool(found["image"] or found["id"])
    sided = [cell for cell in header if stem_and_qualifier(cell)[1] in SIDES]
    roles = ("image", "id", "label", "findings", "group", "case", "study")
    return len(sided) > 1 or any(found[role] for role in roles)


def _is_file(cell: str) -> bool:
    return split_suffix(cell)[1] in SUFFIXES


class _Finder:
    def __init__(
        self, name: str, number: int, header: list[str], body: list[list[str]], reading: Reading
    ) -> None:
        self._name = name
        self._place = f"{name}, row {number}"
        self._header = [cell.strip() for cell in header]
        self._body = body
        self._reading = reading
        self._naming = reading.naming
        self._chosen = reading.chosen
        self._found = columns_by_role(header, reading.chosen)
        self._notes: list[str] = []

    def layouts(self) -> list[Layout]:
        found = self._found
        if not self._find_images():
            return []
        names_images = bool(found["image"] or found["id"])
        for role in ("laterality", "study") if names_images else ("part",):
            found[role] = []
        if not (names_images or found["group"] or found["case"] or found["study"]):
            return []
        self._choose_group()
        labels = self._find_labels()
        joins = found["case"] or found["part"] or len(found["image"]) > 1
        if not (labels or (names_images and (found["group"] or found["annotation"] or joins))):
            self._refuse_if_findings()
            return []
        self._check_one_each()
        if not labels:
            self._refuse_if_unread()
        places = {role: columns[0] for role, columns in found.items() if columns}
        for role in ("image", "label", "findings", "present"):
            places.pop(role, None)
        note = " ".join(f"{self._name}: {each}" for each in self._notes)
        if pairs := self._pairs():
            return [Layout(places, {image: ""}, self._cells([at]), note) for image, at in pairs]
        return [Layout(places, self._parts(), labels, note)]

    def _headings(self, columns: Sequence[int]) -> dict[int, str]:
        return {at: self._header[at] for at in columns}

    def _spare(self) -> dict[int, str]:
        """The columns that may hold labels, having no other use."""
        open_roles = ("label", "findings", "present")
        used = {at for role, each in self._found.items() if role not in open_roles for at in each}
        return {at: cell for at, cell in enumerate(self._header) if cell and at not in used}

    def _has_marks(self, at: int) -> bool:
        return mostly_marks(self._body, at, self._header[at])

    def _qualifiers(self, role: str) -> list[str]:
        return [stem_and_qualifier(self._header[at])[1] for at in self._found[role]]

    def _find_images(self) -> bool:
        """False if the sheet labels images under a heading that is not known."""
        found = self._found
        sample = self._body[:_ROWS_SAMPLED]
        files = [at for at in self._spare() if any(_is_file(cell_at(row, at)) for row in sample)]
        views = [at for at in files if not _NO_VIEW.search(key_of(self._header[at]))]
        if found["image"] or found["id"]:
            if views and "image" not in self._chosen:
                every = ",".join(self._header[at] for at in (*found["image"], *views))
                self._notes.append(
                    f"the files under {self._header[views[0]]} get no label. If they are views of "
                    f"the same case, give --image-column '{every}'."
                )
            return True
        if len(views) > 1 and not any(_is_file(self._header[at]) for at in views):
            found["image"] = views
        return bool(found["image"]) or not files

    def _parts(self) -> dict[int, str]:
        """A heading such as `image2` names no part, so that the files' names can."""
        columns, qualifiers = self._found["image"], self._qualifiers("image")
        if sorted(qualifiers) == list(SIDES):
            return dict(zip(columns, qualifiers, strict=True))
        stems = {stem_and_qualifier(self._header[at])[0] for at in columns}
        if len(columns) < 2 or stems.issubset(HEADINGS["image"]):
            return dict.fromkeys(columns, "")
        return self._headings(columns)

    def _pairs(self) -> list[tuple[int, int]]:
        """Each image's column with that of its own label, as in `left image, left label`."""
        images, labels = self._qualifiers("image"), self._qualifiers("label")
        if len(set(images)) < 2 or sorted(images) != sorted(labels):
            return []
        if self._naming.findings and set(images) != set(SIDES):
            headings = ", ".join(self._header[at] for at in self._found["label"])
            raise InputError(
                f"{self._place}: {headings} could each label one image, or all label one case. "
                "Give a row for each image, or join the case's findings in one column."
            )
        label_of = dict(zip(labels, self._found["label"], strict=True))
        return [(at, label_of[each]) for at, each in zip(self._found["image"], images, strict=True)]

    def _choose_group(self) -> None:
        """Keep the best of the columns that could name the patient, and note the choice."""
        if len(columns := self._found["group"]) < 2:
            return
        filled = (
            at for at in columns if any(is_id(group_name(cell_at(row, at))) for row in self._body)
        )
        best = self._header[next(filled, columns[0])]
        self._found["group"] = [at for at in columns if key_of(self._header[at]) == key_of(best)]
        others = " or ".join(self._header[at] for at in columns if at not in self._found["group"])
        self._notes.append(f"the column {best} is taken as the patient, and not {others}.")

    def _cells(self, columns: list[int]) -> LabelCells | None:
        self._found["label"] = columns
        return LabelCells(self._headings(columns), self._naming) if columns else None

    def _find_labels(self) -> LabelReader | None:
        found = self._found
        if "label" in self._chosen:
            return self._marked_finding(found["label"]) or self._cells(found["label"])
        if found["annotation"]:
            return self._label_studio_field()
        for role in ("label", "findings"):  # `class 1, class 2` may be one-hot
            if all(self._qualifiers(role)):
                found[role] = [at for at in found[role] if not self._has_marks(at)]
        if self._naming.findings:
            return self._find_findings()
        if found["label"]:
            return self._cells(found["label"])
        spare = self._spare()
        is_class = self._naming.class_named if self._naming.classes else None
        named = sum(bool(self._naming.class_named(each)) for each in spare.values()) > 1
        # Someone who asks for groups may have other columns of 0 and 1, such as `smoker`.
        if "group" in self._chosen and not named:
            return None
        return OneHot.find(spare, self._body, is_class) or self._cells(found["findings"])

    def _find_findings(self) -> LabelReader | None:
        found = self._found
        if marked := self._marked_finding(found["findings"] or found["label"]):
            return marked
        has_own = any(key_of(self._header[at]) == "label" for at in found["label"])
        written = found["label"] if has_own else found["findings"] or found["label"]
        skip = self._reading.skip_other_findings
        columns = FindingColumns.find(self._spare(), self._body, self._naming, skip)
        is_filled = any(cell_at(cells, at) for at in written for cells in self._body)
        if columns is None or (is_filled and (has_own or len(columns.findings) < 2)):
            return self._cells(written)
        found["label"] = []
        self._notes += columns.notes(self._body)
        return columns

    def _marked_finding(self, names: list[int]) -> MarkedFinding | None:
        if not self._naming.findings or len(names) != 1 or self._has_marks(names[0]):
            return None
        found = self._found
        marks = [at for at in (*found["present"], *found["label"]) if self._has_marks(at)]
        subject = next(
            chain(found["image"], found["id"], found["case"], found["study"], found["group"])
        )
        if len({cell_at(cells, subject) for cells in self._body}) == len(self._body):
            # With one row for each case, `status` may well be the patient's.
            marks = [at for at in marks if key_of(self._header[at]) not in ("status", "value")]
        if not marks:
            return None
        self._found["label"] = names
        self._notes.append(f"the column {self._header[marks[0]]} says if a row's finding is there.")
        return MarkedFinding(names[0], marks[0])

    def _label_studio_field(self) -> LabelCells | None:
        spare = self._spare()
        fields = {
            field: {cell_at(cells, at) for cells in self._body} for at, field in spare.items()
        }
        columns = self._found["label"]
        if field := answer_field(self._name, fields, self._naming):
            columns = [at for at in spare if spare[at] == field]
        labelled = any(cell_at(cells, at) for at in columns for cells in self._body)
        if not (labelled or "group" in self._chosen):
            raise InputError(no_answer(self._name, fields))
        return self._cells(columns)

    def _check_one_each(self) -> None:
        for role, columns in self._found.items():
            if role in self._chosen and not columns:
                raise InputError(
                    f"{self._place}: there is no column {self._chosen[role]}. "
                    f"Correct --{role}-column."
                )
            if len(columns) > 1 and not self._may_have_several(role):
                both = " and ".join(self._header[at] for at in columns)
                fix = f"Choose with --{role}-column" if role in CHOSEN_ROLES else "Keep one"
                raise InputError(
                    f"{self._place}: the columns {both} could each be the {role}. "
                    f"{fix}, or rename one."
                )

    def _may_have_several(self, role: str) -> bool:
        if role not in ("image", "label"):
            return role in ("findings", "present", "study", "confidence")
        headings = [self._header[at] for at in self._found[role]]
        if len(set(map(key_of, headings))) < len(headings):
            return role == "label" and self._naming.findings and len(set(headings)) == 1
        known = [each for each in headings if key_of(each) in HEADINGS[role]]
        return role in self._chosen or len(known) < 2

    def _refuse_if_findings(self) -> None:
        marked = [heading for at, heading in self._spare().items() if self._has_marks(at)]
        if len(marked) > 1 and not self._naming.findings:
            raise InputError(
                f"{self._place}: no column is named label, and a row does not have exactly one 1 "
                f"among {', '.join(marked)}. If those are findings, {USE_FINDINGS}."
            )

    def _refuse_if_unread(self) -> None:
        unread = [cell for cell in self._spare().values() if key_of(cell)]
        if unread and not self._chosen.keys() & {"group", "case"}:
            self._refuse_if_findings()
            raise InputError(
                f"{self._place}: no column is named label. If it is {' or '.join(unread)}, say so "
                "with --label-column. For groups alone, give --group-column; for cases, "
                "--case-column."
            )
