"""What the names of folders and files, and the cells of a sheet, say of classes and patients."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, cached_property

from pydantic import Field, field_validator

from frugalfed.core.errors import choices
from frugalfed.core.settings import Params
from frugalfed.data.cells import without_guard
from frugalfed.data.patients import group_name, is_id
from frugalfed.data.text import folded, numbers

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
        """The class that a cell names, or None for "cannot tell". Anything else is a `BadRow`."""
        name = self.class_named(cell)
        if name is None and folded(cell) not in CANNOT_TELL:
            raise BadRow(
                f"the label {cell!r} is no class. {choices(cell, self.classes)} "
                "An empty cell leaves the image unlabelled"
            )
        return name

    def classes_in(self, path: str) -> frozenset[str]:
        """The classes that a file's folders are named after."""
        return (
            self._classes_by_folder(path.rpartition("/")[0]) if self.folder_labels else frozenset()
        )

    @cached_property
    def _classes_by_folder(self) -> Callable[[str], frozenset[str]]:
        named = self.spellings.get
        return cache(lambda path: frozenset(filter(None, map(named, map(folded, path.split("/"))))))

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
        return [folded(each) for each in path.split("/")[:-1] if not self.classes_in(f"{each}/")]


def _patients_folder(folders: list[str]) -> str | None:
    """The path down to the patient's folder, with no folder of a split or of a visit."""
    own = [name for name in folders if name not in SPLITS]
    named = [at for at, name in enumerate(own) if _PATIENT_FOLDER.fullmatch(name)]
    if named:
        del own[named[-1] + 1 :]
    while len(own) > 1 and _VISIT_FOLDER.fullmatch(own[-1]):
        own.pop()
    return "/".join(own) or None


def classes_among(cells: Iterable[str]) -> tuple[str, ...]:
    """The classes of a sheet that comes with no list of them, each in its commonest spelling.

    A placeholder is no class, nor is a name that only a slip of punctuation tells from another.
    """
    names = (without_guard(cell) for cell in cells if cell and folded(cell) not in CANNOT_TELL)
    counts = Counter(sorted(names))
    usual: dict[str, str] = {}
    for cell, _ in counts.most_common():
        key = group_name(cell)
        is_grade = key == "none" or (not key.strip("+-/") and "+" in counts)  # as in -, +, ++
        if is_id(key) or is_grade:
            usual.setdefault(re.sub(r"[.,;:!?*]+$|(?<=[a-z])[ _-]+(?=[a-z])", "", key), cell)
    return tuple(sorted(usual.values()))
