"""A folder of images as a simulation takes it: the cases, each with its source and its side."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from frugalfed.core.arrays import Integers, Mask
from frugalfed.core.errors import InputError
from frugalfed.core.settings import DatasetSettings
from frugalfed.data.cases import Case
from frugalfed.data.dataset import held_for_testing
from frugalfed.data.folder_reader import Watcher
from frugalfed.data.intake import OTHER, USED, Found, Intake, left_out, refuse
from frugalfed.data.naming import SPLITS, TEST, TRAIN
from frugalfed.data.patients import Seen, group_name
from frugalfed.data.sheet import Row
from frugalfed.targets.labels import class_counts

_WRITE_ONE = "Write train, test or extra."


@dataclass(frozen=True)
class Catalogue:
    classes: tuple[str, ...]
    parts: tuple[str, ...]
    root: Path
    shown: list[Case]
    labels: Integers
    groups: Integers | None  # None for class folders whose images are each a patient
    sources: NDArray[np.str_] | None  # equal within a group, and empty where it is not known
    test: Mask
    rows: list[Row]
    seen: list[list[Seen]]  # each case's copies
    patients_known: bool
    warnings: list[str]

    @property
    def paths(self) -> list[Path]:
        """The file that stands for each case."""
        return [self.root / case.cover for case in self.shown]

    @classmethod
    def of(cls, settings: DatasetSettings, watcher: Watcher | None = None) -> "Catalogue":
        labels = None if settings.labels is None else Path(settings.labels)
        root = Path(settings.path or (labels or Path()).parent)
        if not root.is_dir():
            raise InputError(f"{root} is not a folder. Set dataset.path to that of the images.")
        intake = Intake(
            root,
            labels,
            groups=settings.groups,
            watcher=watcher,
            cases=settings.cases,
            findings=settings.findings,
        )
        warnings = intake.notes + _unused_splits(intake.rows)
        found = intake.cases(USED)
        refuse(found.problems + found.unreadable)
        if settings.findings and not found.classes:
            raise InputError(f"{labels or root} names no finding. Label some.")
        if not settings.findings and len(found.classes) < 2:
            raise InputError(f"{labels or root} has under two classes. Label two or more.")
        warnings += found.notes
        sides = _sides(found, warnings)
        kept = np.flatnonzero(sides != OTHER)
        cases = found.cases.take(kept)
        sources = _sources(found, warnings)[kept]
        rows = [found.rows[at][0] for at in kept]
        test = sides[kept] == TEST
        if not test.any():
            test = held_for_testing(cases.labels, cases.patients)
        _check_all_are_trained(found.classes, cases.labels, test, rows)
        return cls(
            found.classes,
            found.parts,
            root,
            [found.shown[at] for at in kept],
            cases.labels,
            cases.patients if labels or len(np.unique(cases.patients)) < len(cases) else None,
            sources if any(sources) else None,
            test,
            rows,
            [found.seen[at] for at in kept],
            found.patients_known,
            warnings,
        )

    def source_names(self) -> tuple[str, ...]:
        """The sources of the training images, which must each have one."""
        if self.sources is None:
            raise InputError("partition=by_source needs a column named source in dataset.labels.")
        unknown = np.flatnonzero((self.sources == "") & ~self.test)
        refuse([f"{self.rows[at].place}: it has no source. Fill it in." for at in unknown])
        return tuple(np.unique(self.sources[~self.test]).tolist())


def _check_all_are_trained(
    classes: tuple[str, ...], labels: Integers, test: Mask, rows: list[Row]
) -> None:
    trained = class_counts(labels[~test], len(classes))
    for at in np.flatnonzero(trained == 0):
        having = labels == at if labels.ndim == 1 else labels[:, at] == 1
        if having.any():
            what = "class" if labels.ndim == 1 else "finding"
            raise InputError(
                f"{rows[having.argmax()].place}: the {what} {classes[at]} has no training image. "
                "Correct the label, or the split."
            )


def _unused_splits(rows: list[Row]) -> list[str]:
    """Notes on the splits that a simulation leaves out. A split of no known name is refused."""
    unused = [row for row in rows if row.split not in USED]
    unknown = [row for row in unused if row.label and row.split not in (*SPLITS, OTHER)]
    refuse(
        [f"{row.place}: {row.split!r} is no split. Write train, test or extra." for row in unknown]
    )
    notes = []
    for split in sorted({row.split for row in unused}):
        places = [row.place for row in unused if row.split == split]
        notes += left_out(f"images whose split is {split}", places)
    return notes


def _sides(found: Found, warnings: list[str]) -> NDArray[np.str_]:
    """Each case's split, or OTHER for a test image of a patient who is trained on."""
    patients = found.cases.patients
    in_train = np.array([any(row.split == TRAIN for row in rows) for rows in found.rows])
    in_test = np.array([any(row.split == TEST for row in rows) for rows in found.rows])
    trained = np.isin(patients, patients[in_train])
    tested = np.isin(patients, patients[in_test]) & ~trained
    if in_train.any() or in_test.any():
        unsplit = [found.rows[at][0].place for at in np.flatnonzero(~trained & ~tested)]
        refuse([f"{place}: it has no split. {_WRITE_ONE}" for place in unsplit])
    leaked = [found.rows[at] for at in np.flatnonzero(in_test & trained)]
    places = [row.place for rows in leaked for row in rows if row.split == TEST]
    if places and not tested.any():
        raise InputError(
            f"Every test image, such as {places[0]}, is a copy of a training image or shows a "
            "patient who is trained on. Test on other patients, or leave out the split."
        )
    warnings += left_out("test images whose picture or patient is trained on", places)
    return np.select([tested, in_test & ~in_train], [TEST, OTHER], TRAIN)


def _sources(found: Found, warnings: list[str]) -> NDArray[np.str_]:
    """Each case's patient's commonest source, in its commonest spelling."""
    patients = found.cases.patients.tolist()
    named = [(at, row) for at, rows in zip(patients, found.rows, strict=True) for row in rows]
    spelling: dict[str, str] = {}
    for cell, _ in Counter(sorted(row.source for _, row in named)).most_common():
        spelling.setdefault(group_name(cell), cell)
    given = [(at, spelling[group_name(row.source)], row.place) for at, row in named if row.source]
    usual: dict[int, str] = {}
    for (patient, source), _ in Counter(sorted(each[:2] for each in given)).most_common():
        usual.setdefault(patient, source)
    if moved := [place for patient, source, place in given if source != usual[patient]]:
        warnings.append(
            "a group that spans sources goes to its commonest "
            f"({len(moved):,} of the images moved, such as {moved[0]})."
        )
    return np.array([usual.get(patient, "") for patient in patients])
