"""Turns a folder of images, with class folders or a sheet, into cases and a list of problems.

A site keeps records, and so reads only what has changed. It goes by the same `Naming`, rows and
patients.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from frugalfed.core.arrays import Integers
from frugalfed.core.errors import InputError, first_problems
from frugalfed.core.settings import validated
from frugalfed.data import images, sheet
from frugalfed.data.acquisition import SLICED
from frugalfed.data.cases import Case, Cases
from frugalfed.data.finding_names import USE_FINDINGS
from frugalfed.data.folder_reader import FolderReader, Watcher
from frugalfed.data.grouping import FILE, Grouping, group
from frugalfed.data.image_files import listing, summary
from frugalfed.data.labelled import Labelled, all_findings, settled
from frugalfed.data.matching import image_rows, names_no_file, no_image, several_images
from frugalfed.data.names import Names
from frugalfed.data.naming import SPLITS, TEST, TRAIN, BadRow, Naming, classes_among
from frugalfed.data.patients import Seen, group_name, is_id, patient_names
from frugalfed.data.sheet import Row
from frugalfed.data.text import folded
from frugalfed.targets.labels import JOINER, encoded

OTHER = "other"  # the split of a file that lies beside `train/` and `test/`
USED = ("", TRAIN, TEST)  # the splits of a simulation


@dataclass(frozen=True)
class Found:
    classes: tuple[str, ...]
    parts: tuple[str, ...]
    cases: Cases  # copies count once; in order of content, so that no name changes a run
    root: Path
    shown: list[Case]  # the files of each
    rows: list[list[Row]]  # of each case, all with its label
    seen: list[list[Seen]]  # what tells each case's patient
    problems: list[str]  # each must be mended
    unreadable: list[str]
    notes: list[str]  # what is left out

    @property
    def paths(self) -> list[Path]:
        """The file that stands for each case."""
        return [self.root / case.cover for case in self.shown]

    @property
    def patients_known(self) -> bool:
        return any(each.patient_ids() for copies in self.seen for each in copies)


class Intake:
    """With no `classes`, they are those of the sheet, or the topmost folders.

    With no `parts`, they are those that most cases have. `cases` is the rule of a `Naming`, and
    `watcher` is that of a `FolderReader`.
    """

    def __init__(
        self,
        root: Path,
        labels: Path | None = None,
        columns: Mapping[str, str] | None = None,
        classes: Sequence[str] = (),
        groups: str | None = None,
        watcher: Watcher | None = None,
        *,
        cases: str | None = None,
        findings: bool = False,
        parts: Sequence[str] | None = None,
    ) -> None:
        self._root = root
        self._reader = FolderReader(root, watcher)
        self._parts = parts
        self._by_folders = labels is None
        named = {"classes": classes, "groups": groups, "cases": cases, "findings": findings}
        self._naming = validated(Naming, named)
        found = listing(root)
        self._files = [path.relative_to(root).as_posix() for path in found.images]
        self._names = Names(root, self._files)
        self.notes = summary(found.passed_over, root)
        if labels is None:
            rows = self._rows_of_folders()
        else:
            rows = self._rows_of_sheet(labels, columns or {})
        self.rows = [replace(row, split=split_named(row.split)) for row in rows]

    def cases(self, splits: Collection[str]) -> Found:
        """Read the labelled cases of those splits."""
        rows = [row for row in self.rows if row.split in splits]
        naming = self._naming
        if not naming.classes:
            naming = _with_classes(naming, classes_among((r.label for r in rows), naming.findings))
        problems = []
        blank = []
        used = []
        for row in rows:
            try:
                if row.problem:
                    raise BadRow(row.problem)
                if row.label and (label := naming.label_in(row.label)):
                    used.append(replace(row, image=file_of(row, self._names), label=label))
                else:
                    blank.append(row)
            except BadRow as problem:
                problems.append(f"{row.place}: {problem}.")
        used, disputed = settled(used, naming)
        filed = self._with_files(self.rows)
        grouping = self._grouping(used, filed)
        notes = left_out("images whose readers are evenly split", disputed)
        notes += self._notes_on_unused(grouping, blank, filed)
        if vague := [row for row in used if row.group and not is_id(group_name(row.group))]:
            first = vague[0]
            notes.append(
                f"{first.group!r} and the like name no patient ({len(vague)}: {first.place})."
            )
        return self._found(grouping, used, naming, problems, notes)

    def _rows_of_folders(self) -> list[Row]:
        naming = self._naming
        tops = {split_named(file.partition("/")[0]) for file in self._files if "/" in file}
        tops = {top for top in tops & SPLITS.keys() if not naming.class_named(top)}
        # With no list of classes, a lone `train` may be a class of vehicles.
        has_splits = bool(tops) if naming.classes else TRAIN in tops and len(tops) > 1
        rows = []
        for file in self._files:
            folders = file.split("/")[:-1]
            split = OTHER if has_splits else ""
            if has_splits and folders and split_named(folders[0]) in tops:
                split = folders.pop(0)
            row = Row(str(self._root / file), file, split=split)
            try:
                rows.append(replace(row, label=_label_of_folders(file, folders, naming)))
            except BadRow as problem:
                rows.append(replace(row, problem=str(problem)))
        # A folder is made on purpose, so any name is a class.
        if not (naming.classes or naming.findings):
            classes = {folded(row.label): row.label for row in rows if row.split in USED}
            self._naming = _with_classes(naming, sorted(filter(None, classes.values())))
        return rows

    def _rows_of_sheet(self, path: Path, columns: Mapping[str, str]) -> list[Row]:
        rows = sheet.read(path, columns, self._naming)
        self.notes += {row.note for row in rows if row.note}
        if not any(names_no_file(row, self._names) for row in rows):
            return rows
        self._reader.headers(self._files)
        grouping = self._group(self._with_files(rows))

        def files_of_case(cell: str) -> list[str]:
            return [file for case in grouping.named(cell) for file in case.files]

        seen = {file: read.seen for file, read in self._reader.read.items()}
        return list(image_rows(rows, seen, self._naming, self._names, files_of_case))

    def _with_files(self, rows: Sequence[Row]) -> list[Row]:
        """The rows that name one file, each with its path."""
        found = []
        for row in rows:
            with suppress(BadRow):
                found.append(replace(row, image=file_of(row, self._names)))
        return found

    def _group(self, filed: Sequence[Row]) -> Grouping:
        return group(self._reader.scanned(filed), self._naming.cases, self._parts)

    def _grouping(self, used: Sequence[Row], filed: Sequence[Row]) -> Grouping:
        """The labelled cases. Files with no label are looked at only if they may be in one."""
        reader = self._reader
        labelled = {row.image for row in used}
        reader.pictures_but_slices(labelled)
        has_series = any(read.acquisition.modality in SLICED for read in reader.read.values())
        rule = self._naming.cases
        if any(row.case for row in filed) or (rule != FILE and (rule or self._parts or has_series)):
            reader.headers(self._files)
        while True:  # again if a file turns out to be damaged
            grouping = self._group(filed)
            cases = [case for case in grouping.cases if not labelled.isdisjoint(case.files)]
            damaged = len(reader.unreadable)
            parts = (part for case in cases for part in case.parts)
            reader.pictures(
                file
                for part in parts
                for file in part.files
                if part.frames == 1 or not reader.read[file].acquisition.is_slice
            )
            if len(reader.unreadable) == damaged:
                return replace(grouping, cases=cases)

    def _notes_on_unused(
        self, grouping: Grouping, blank: Sequence[Row], filed: Sequence[Row]
    ) -> list[str]:
        no_pictures = self._reader.no_pictures
        explained = {file for case in grouping.cases for file in case.files}
        explained |= {file for file, _ in grouping.left_out} | no_pictures.keys()
        spare = [r.place for r in blank if explained.isdisjoint(self._names.find(r.image))]
        unnamed = set(self._files) - explained - {row.image for row in filed}
        return [
            *left_out("rows with no label", spare),
            *left_out("images that the sheet does not name", sorted(unnamed)),
            *summary(no_pictures.values(), self._root),
            *grouping.notes(),
        ]

    def _found(
        self,
        grouping: Grouping,
        used: list[Row],
        naming: Naming,
        problems: list[str],
        notes: list[str],
    ) -> Found:
        """Copies of one case count once, and join their patients."""
        rows_of = defaultdict(list)
        for row in used:
            rows_of[row.image].append(row)
        labelled = []
        for case in grouping.cases:
            own = [row for file in case.files for row in rows_of.get(file, ())]
            labelled.append(Labelled.of(case, own, self._reader.read, naming))
        problems += [problem for each in labelled for problem in each.problems]
        labelled.sort(key=lambda each: each.id)
        by_picture = defaultdict(list)
        for each in labelled:
            by_picture[each.picture].append(each)
        copies = list(by_picture.values())
        rows = [[row for each in same for row in each.rows] for same in copies]
        if naming.findings and self._by_folders:  # a copy lies in the folder of each finding
            rows = list(map(all_findings, rows))
        problems += _labelled_otherwise(rows, naming)
        further = [place for same in copies for each in same for place in each.places]
        firsts = {same[0].places[0] for same in copies}
        notes += left_out("copies of an image", [each for each in further if each not in firsts])
        seen = [[file for each in same for file in each.seen] for same in copies]
        labels = encoded([own[0].label for own in rows], naming.classes, naming.findings)
        cases = Cases([same[0].id for same in copies], _patients(seen), labels)
        unreadable = [
            str(images.Unreadable(self._root / file, reason))
            for file, reason in sorted(self._reader.unreadable.items())
            if file in rows_of
        ]
        shown = [same[0].case for same in copies]
        return Found(
            naming.classes,
            grouping.parts,
            cases,
            self._root,
            shown,
            rows,
            seen,
            problems,
            unreadable,
            notes,
        )


def file_of(row: Row, names: Names) -> str:
    paths = names.find(row.image)
    if len(paths) != 1:
        raise several_images(row, paths) if paths else no_image(row)
    return paths[0]


def _with_classes(naming: Naming, classes: Sequence[str]) -> Naming:
    return validated(Naming, naming.model_dump() | {"classes": classes})


def _label_of_folders(file: str, folders: list[str], naming: Naming) -> str:
    if not folders:
        raise BadRow("it has no class. Move it into its class's folder, or name a sheet")
    if naming.findings:
        return (naming.classes and naming.label_of_folders([file])) or folders[0]
    named = sorted({*filter(None, map(naming.class_named, folders))})
    if len(named) > 1:
        raise BadRow(f"it is below the classes {' and '.join(named)}. Move it")
    if not named and JOINER in folders[0]:
        raise BadRow(f"its folder lists several findings. Rename it, or {USE_FINDINGS}")
    return next(iter(named or folders))


def _patients(seen: list[list[Seen]]) -> Integers:
    """A number for each case's patient."""
    names = patient_names([each for own in seen for each in own])
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    ends = np.cumsum([len(own) for own in seen], dtype=np.int64)
    return np.array([numbers[names[end - 1]] for end in ends], np.int64)


def _labelled_otherwise(rows: list[list[Row]], naming: Naming) -> Iterator[str]:
    how = "with other findings" if naming.findings else "in another class"
    for first, *copies in rows:
        for row in copies:
            if row.label != first.label:
                yield f"{row.place}: it is the same image as {first.place}, {how}. Remove one."


def split_named(text: str) -> str:
    return SPLITS.get(folded(text), folded(text))


def left_out(what: str, places: Sequence[str]) -> list[str]:
    """A note on those, if there are any."""
    return [f"{what} are left out ({len(places):,}, such as {places[0]})."] if places else []


def refuse(problems: Sequence[str]) -> None:
    if problems:
        raise InputError("\n".join(first_problems(problems)))
