"""What the names of folders and files, and the cells of a sheet, say of classes and patients."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from itertools import chain
from typing import Self

from pydantic import Field, field_validator, model_validator

from frugalfed.core.errors import choices
from frugalfed.core.settings import Params
from frugalfed.data.cells import without_guard
from frugalfed.data.finding_names import (
    USE_FINDINGS,
    is_joined,
    means_none,
    names_among,
    names_in,
    unlisted,
    without_doubt,
)
from frugalfed.data.grouping import checked_rule
from frugalfed.data.patients import group_name, is_id
from frugalfed.data.text import folded, numbers
from frugalfed.targets.labels import JOINER, NONE, UNSURE, Findings

BY_FOLDER = "folder"
CANNOT_TELL = ("cannot tell", "skip", "?")
TRAIN, TEST = "train", "test"
SPLITS = {"train": TRAIN, "training": TRAIN, "test": TEST, "testing": TEST}
SPLITS |= {name: name for name in ("extra", "val", "valid", "validation")}

_PATIENT_FOLDER = re.compile(r"(p|pt|pat|patient|sub|subj|subject|participant|mrn)[ _-]?\d+")
_VISIT_FOLDER = re.compile(
    r"(visit|ses|session|se|ser|series|timepoint|tp|follow[ _-]?up)[ _-]?\d*"
    r"|baseline|left|right|(19|20)\d\d[_.-]\d\d[_.-]\d\d"
)


class BadRow(Exception):
    """What is wrong with one row of a sheet, or one file, and the fix."""


class Naming(Params):
    classes: tuple[str, ...] = ()
    findings: bool = False  # a case has any number of the classes, and not exactly one
    aliases: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # class -> other names
    folder_labels: bool = True
    groups: str | None = None  # BY_FOLDER, or a pattern to search the file's name or path for
    cases: str | None = None  # series, study, folder, file, or a pattern; None goes by the files
    dicom_patients: bool = True  # whether PatientID, or else the study, is a group

    @field_validator("groups")
    @classmethod
    def _is_a_pattern(cls, groups: str | None) -> str | None:
        try:
            if groups not in (None, BY_FOLDER) and re.compile(groups or "").groups != 1:
                raise re.error("it needs one pair of brackets")
        except re.error as error:
            raise ValueError(f"give `folder`, or a pattern such as ^(.+?)_ ({error})") from None
        return groups

    @field_validator("cases")
    @classmethod
    def _is_a_rule(cls, cases: str | None) -> str | None:
        return checked_rule(cases)

    @model_validator(mode="after")
    def _findings_can_be_joined(self) -> Self:
        for name in self.classes if self.findings else ():
            if means_none(name):
                raise ValueError(f"findings: {name} is what a case with none has. Leave it out")
            if JOINER in name or without_doubt(name) != name or folded(name) in CANNOT_TELL:
                raise ValueError(
                    f"findings: {name} could be misread. In a label, {JOINER} joins findings and "
                    f"{UNSURE} means `cannot tell`. Choose another name"
                )
        return self

    @cached_property
    def spellings(self) -> dict[str, str]:
        aliases = {folded(each): name for name, many in self.aliases.items() for each in many}
        return aliases | {folded(name): name for name in self.classes}

    def class_named(self, text: str) -> str | None:
        """The class that a cell or a folder's name means."""
        key = folded(without_guard(text.strip()))
        if key in self.spellings or not (meant := set(numbers(key))):
            return self.spellings.get(key)
        found = {name for each, name in self.spellings.items() if meant.intersection(numbers(each))}
        return found.pop() if len(found) == 1 else None

    def label_in(self, cell: str) -> str | None:
        """The label that a cell gives, or None for "cannot tell". Anything else is a `BadRow`.

        That is a class, or findings as `str(Findings)` writes them.
        """
        if self.findings:
            return self._findings_in(cell)
        name = self.class_named(cell) or self.class_named(unlisted(cell))
        if name is not None or folded(cell) in CANNOT_TELL:
            return name
        if is_joined(cell, self.class_named):
            raise BadRow(
                f"the label {cell!r} lists several findings, but an image has one class. "
                f"Keep one, or {USE_FINDINGS}"
            )
        hint = f". If it lists findings, {USE_FINDINGS}" if "," in cell else ""
        raise BadRow(
            f"the label {cell!r} is no class. {choices(cell, self.classes)} "
            f"An empty cell leaves the image unlabelled{hint}"
        )

    def _findings_in(self, cell: str) -> str | None:
        if folded(cell) in CANNOT_TELL:
            return None
        present = set()
        unsure = set()
        names = self.names_in(cell)
        for name in names:
            if finding := self.class_named(name):
                present.add(finding)
            elif finding := self.class_named(without_doubt(name)):
                unsure.add(finding)
            elif not means_none(name):
                raise BadRow(
                    f"{name!r} is no finding. {choices(name, self.classes)} Write {NONE} for a "
                    "case with none of them, or empty the cell to leave it unlabelled"
                )
        if not names:
            raise BadRow(f"{cell!r} names no finding. Write {NONE}, or empty the cell")
        if present and any(means_none(name) and not self.class_named(name) for name in names):
            raise BadRow(f"it has both no finding and {min(present)}. Remove one")
        if len(unsure - present) == len(self.classes):
            return None
        return str(Findings(frozenset(present), frozenset(unsure - present)))

    def names_in(self, cell: str) -> list[str]:
        """Each name that a cell lists, whether or not it is a finding."""
        return list(names_in(unlisted(without_guard(cell.strip())), self.class_named))

    def label_named(self, stored: str) -> str | None:
        """A stored label in today's names, or None if one of them means no class any more."""
        if not self.findings:
            return self.class_named(stored)
        try:
            return self._findings_in(stored)
        except BadRow:
            return None

    def label_of_folders(self, paths: Sequence[str]) -> str | None:
        """The label that an image has from where its copies lie, if that tells one."""
        named = frozenset().union(*map(self.classes_in, paths))
        if not self.findings:
            return min(named) if len(named) == 1 else None
        folders = (name for path in paths for name in path.split("/")[:-1])
        return str(Findings(named)) if any(map(self.gives_labels, folders)) else None

    def gives_labels(self, folder: str) -> bool:
        """Whether a folder of that name labels what it holds."""
        says_none = self.findings and self.folder_labels and means_none(folder)
        return says_none or bool(self.classes_in(f"{folder}/"))

    def classes_in(self, path: str) -> frozenset[str]:
        """The classes that a file's folders are named after."""
        return (
            self._classes_by_folder(path.rpartition("/")[0]) if self.folder_labels else frozenset()
        )

    @cached_property
    def _classes_by_folder(self) -> Callable[[str], frozenset[str]]:
        def named(folder: str) -> list[str]:
            names = self.names_in(folder) if self.findings else [folder]
            found = [self.spellings.get(folded(name), "") for name in names]
            return found if all(found) else []

        return cache(lambda path: frozenset(chain.from_iterable(map(named, path.split("/")))))

    def group_of(self, path: str) -> str | None:
        """The patient that a file's path names, by the setting `groups`."""
        if self.groups is None:
            return None
        if self.groups == BY_FOLDER:
            return _patients_folder(self.folders_of(path))
        match = re.search(self.groups, path.rpartition("/")[2])
        if match is None and ("/" in self.groups or not self.groups.startswith("^")):
            match = re.search(self.groups, path)
        return (match and folded(match[1] or "")) or None

    def folders_of(self, path: str) -> list[str]:
        """A file's folders, less those of classes: a patient may have a folder in several."""
        return [folded(each) for each in path.split("/")[:-1] if not self.gives_labels(each)]


def _patients_folder(folders: list[str]) -> str | None:
    """The path down to the patient's folder, with no folder of a split or of a visit."""
    own = [name for name in folders if name not in SPLITS]
    named = [at for at, name in enumerate(own) if _PATIENT_FOLDER.fullmatch(name)]
    if named:
        del own[named[-1] + 1 :]
    while len(own) > 1 and _VISIT_FOLDER.fullmatch(own[-1]):
        own.pop()
    return "/".join(own) or None


def classes_among(cells: Iterable[str], findings: bool = False) -> tuple[str, ...]:
    """The classes of a sheet that comes with no list of them, each in its commonest spelling.

    A placeholder is no class, nor is a list of several, nor a name that only a slip of
    punctuation tells from another.
    """
    cells = names_among(cells) if findings else cells
    names = (without_guard(cell) for cell in cells if cell and folded(cell) not in CANNOT_TELL)
    counts = Counter(sorted(names))
    listed = Counter(folded(name) for cell in counts for name in names_in(cell))
    alone = set(map(folded, counts))
    has_none = not alone.isdisjoint((NONE, "no finding"))

    def is_finding(name: str) -> bool:
        return has_none or folded(name) in alone or listed[folded(name)] > 1

    usual: dict[str, str] = {}
    for cell, _ in counts.most_common():
        if not findings and is_joined(cell, is_finding):
            continue
        key = group_name(cell)
        is_grade = key == "none" or (not key.strip("+-/") and "+" in counts)  # as in -, +, ++
        if is_id(key) or is_grade:
            usual.setdefault(re.sub(r"[.,;:!?*]+$|(?<=[a-z])[ _-]+(?=[a-z])", "", key), cell)
    return tuple(sorted(usual.values()))
