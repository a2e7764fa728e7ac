"""Turns a folder of images, with class folders or a sheet, into cases and a list of problems.

A site keeps records, and so reads only what has changed. It goes by the same `Naming`, rows and
patients.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from frugalfed.core.errors import InputError, first_problems
from frugalfed.core.parallel import in_chunks
from frugalfed.core.settings import validated
from frugalfed.data import images, sheet
from frugalfed.data.cases import Cases
from frugalfed.data.image_files import listing, summary
from frugalfed.data.matching import image_rows, no_image, several_images
from frugalfed.data.names import Names
from frugalfed.data.naming import SPLITS, TEST, TRAIN, BadRow, Naming, classes_among
from frugalfed.data.patients import Seen, group_name, is_id, patient_names
from frugalfed.data.sheet import Row
from frugalfed.data.text import folded

OTHER = "other"  # the split of a file that lies beside `train/` and `test/`
USED = ("", TRAIN, TEST)  # the splits of a simulation
Watcher = Callable[[Path, images.Examined], None]


@dataclass(frozen=True)
class Found:
    classes: tuple[str, ...]
    cases: Cases  # one for each picture, in order of content, so that no name changes a run
    paths: list[Path]  # of the cases' frames
    rows: list[list[Row]]  # of each case: one for each copy, with its class as the label
    seen: list[list[Seen]]  # likewise
    problems: list[str]  # each must be mended
    unreadable: list[str]
    notes: list[str]  # what is left out

    @property
    def patients_known(self) -> bool:
        return any(each.patient_ids() for copies in self.seen for each in copies)


class Intake:
    """With no `classes`, they are those of the sheet, or the topmost folders.

    `watcher` is shown each file as it is decoded, so that nobody need decode it again.
    """

    def __init__(
        self,
        root: Path,
        labels: Path | None = None,
        columns: Mapping[str, str] | None = None,
        classes: Sequence[str] = (),
        groups: str | None = None,
        watcher: Watcher | None = None,
    ) -> None:
        self._root = root
        self._watcher = watcher
        self._read: dict[str, Seen | str] = {}  # by file; a text says why it cannot be read
        self._naming = validated(Naming, {"classes": classes, "groups": groups})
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
        """Read the labelled images of those splits."""
        rows = [row for row in self.rows if row.split in splits]
        naming = self._naming
        if not naming.classes:
            classes = classes_among(row.label for row in rows)
            naming = Naming(classes=classes, groups=naming.groups)
        problems = []
        blank = []
        used = []
        for row in rows:
            try:
                if row.problem:
                    raise BadRow(row.problem)
                if row.label and (label := naming.label_in(row.label)):
                    used.append(replace(row, image=self._file_of(row), label=label))
                else:
                    blank.append(row.place)
            except BadRow as problem:
                problems.append(f"{row.place}: {problem}.")
        notes = left_out("rows with no label", blank)
        if vague := [row for row in used if row.group and not is_id(group_name(row.group))]:
            first = vague[0]
            notes.append(
                f"{first.group!r} and the like name no patient ({len(vague)}: {first.place})."
            )
        return self._found(used, naming, problems, notes)

    def _rows_of_folders(self) -> list[Row]:
        tops = {split_named(file.partition("/")[0]) for file in self._files if "/" in file}
        tops = {top for top in tops & SPLITS.keys() if not self._naming.class_named(top)}
        # With no list of classes, a lone `train` may be a class of vehicles.
        has_splits = bool(tops) if self._naming.classes else TRAIN in tops and len(tops) > 1
        rows = []
        for file in self._files:
            folders = file.split("/")[:-1]
            split = OTHER if has_splits else ""
            if has_splits and folders and split_named(folders[0]) in tops:
                split = folders.pop(0)
            named = sorted({*filter(None, map(self._naming.class_named, folders))})
            problem = None
            if len(named) > 1:
                problem = f"it is below the classes {' and '.join(named)}. Move it"
            elif not folders:
                problem = "it has no class. Move it into its class's folder, or name a sheet"
            label = next(iter(named or folders), "")
            rows.append(Row(str(self._root / file), file, label, split=split, problem=problem))
        if not self._naming.classes:  # a folder is made on purpose, so any name is a class
            classes = {folded(row.label): row.label for row in rows if row.split in USED}
            self._naming = Naming(
                classes=tuple(sorted(filter(None, classes.values()))), groups=self._naming.groups
            )
        return rows

    def _rows_of_sheet(self, path: Path, columns: Mapping[str, str]) -> list[Row]:
        rows = sheet.read(path, columns, self._naming.class_named if self._naming.classes else None)
        self.notes += {row.note for row in rows if row.note}
        if any(row.of_patient for row in rows):
            self._examine(self._files)
            readable = [each for each in self._read.values() if isinstance(each, Seen)]
            rows = list(image_rows(rows, {each.last_path: each for each in readable}, self._naming))
        unnamed = set(self._files).difference(*(self._names.find(row.image) for row in rows))
        self.notes += left_out("images that the sheet does not name", sorted(unnamed))
        return rows

    def _file_of(self, row: Row) -> str:
        paths = self._names.find(row.image)
        if len(paths) != 1:
            raise several_images(row, paths) if paths else no_image(row)
        return paths[0]

    def _examine(self, files: Sequence[str]) -> None:
        def examine(file: str) -> tuple[str, Seen | str]:
            path = self._root / file
            try:
                content = images.read_content(path)
                found = images.examine(path, content)
                if self._watcher:
                    self._watcher(path, found)
            except images.Unreadable as error:
                return file, str(error)
            return file, Seen.of(images.content_id(content), file, found)

        for chunk in in_chunks(examine, sorted(set(files) - self._read.keys()), "Reading images"):
            self._read.update(chunk)

    def _found(
        self, used: list[Row], naming: Naming, problems: list[str], notes: list[str]
    ) -> Found:
        """Copies of one picture count once, and join their patients."""
        self._examine([row.image for row in used])
        unreadable = []
        pairs = []
        for row in used:
            if isinstance(read := self._read[row.image], str):
                unreadable.append(read)
                continue
            seen = replace(read, sheet_group=group_name(row.group))
            seen.path_group = naming.group_of(row.image)
            pairs.append((row, seen))
        pairs.sort(key=lambda pair: pair[1].id)
        names = patient_names([seen for _, seen in pairs])
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        pictures = defaultdict(list)
        for at, (_, seen) in enumerate(pairs):
            pictures[seen.pixels or seen.look].append(at)
        rows = [[pairs[at][0] for at in copies] for copies in pictures.values()]
        files = [[pairs[at][1] for at in copies] for copies in pictures.values()]
        problems += _in_two_classes(rows)
        notes += left_out("copies of an image", [row.place for each in rows for row in each[1:]])
        cases = Cases.of_images(
            [each[0].id for each in files],
            np.array([numbers[names[copies[0]]] for copies in pictures.values()], np.int64),
            np.array([naming.classes.index(each[0].label) for each in rows], np.int64),
        )
        paths = [self._root / each[0].image for each in rows]
        return Found(naming.classes, cases, paths, rows, files, problems, unreadable, notes)


def _in_two_classes(rows: list[list[Row]]) -> Iterator[str]:
    for first, *copies in rows:
        for row in copies:
            if row.label != first.label:
                yield (
                    f"{row.place}: it is the same image as {first.place}, in another class. "
                    "Remove one."
                )


def split_named(text: str) -> str:
    return SPLITS.get(folded(text), folded(text))


def left_out(what: str, places: Sequence[str]) -> list[str]:
    """A note on those, if there are any."""
    return [f"{what} are left out ({len(places):,}, such as {places[0]})."] if places else []


def refuse(problems: Sequence[str]) -> None:
    if problems:
        raise InputError("\n".join(first_problems(problems)))
