"""The rows that `frugalfed predict` writes for a folder of cases."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from frugalfed.data.cases import Case, Part
from frugalfed.data.frames import CaseFrames
from frugalfed.data.image_files import START, kind_of
from frugalfed.data.images import Unreadable
from frugalfed.data.unlabelled import Listed
from frugalfed.nn.predict import Predictor
from frugalfed.targets.labels import JOINER

CASE, PARTS = "case", "parts"  # columns that only some sheets have
FIRST_COLUMNS = ("image", "label", "confidence")  # then one for each class
LAST_COLUMNS = ("unfamiliar", "model")
UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")  # if any file is DICOM

Warn = Callable[[str], None]


def with_unreadable(listed: Listed) -> list[Case]:
    """The cases, and one for each file that has no readable header: it too gets its row."""
    paths = [path.relative_to(listed.root).as_posix() for path, _ in listed.unreadable]
    broken = [Case(path, path, (Part("", (path,), 1),)) for path in paths]
    return sorted([*listed.cases, *broken], key=lambda case: case.cover.split("/"))


def are_joined(cases: Sequence[Case]) -> bool:
    """Whether a case's file does not suffice to name it."""
    return any(case.name != case.cover or not case.is_image for case in cases)


@dataclass
class PredictionSheet:
    model: Predictor
    warn: Warn
    abstain_below: float = 0
    class_mix: dict[str, float] | None = None
    unfamiliar: list[str] = field(default_factory=list)  # the cases, among the rows so far

    def rows(self, root: Path, cases: Sequence[Case]) -> Iterator[list[str]]:
        """A header, then a row per case. One that cannot be read keeps its row, with no label."""
        model = self.model
        dicom = {case.key for case in cases if _is_dicom(root / case.cover)}
        before = [CASE] * are_joined(cases)
        after = [PARTS] * bool(model.reader.parts) + list(UIDS if dicom else ())
        taken = {*before, *FIRST_COLUMNS, *LAST_COLUMNS, PARTS, *UIDS}
        classes = [f"p({name})" if name in taken else name for name in model.classes]
        header = [*before, *FIRST_COLUMNS, *classes, *LAST_COLUMNS, *after]
        name = model.saved.name_with(model.decision.for_named_mix(self.class_mix, model.classes))
        yield header
        for chunk in model.reader.chunks(root, cases, "Predicting"):
            answers = self._answers([each for _, each in chunk if isinstance(each, CaseFrames)])
            for case, frames in chunk:
                cells = {CASE: case.name, "image": case.cover, "model": name}
                if isinstance(frames, Unreadable):
                    self.warn(f"{frames} Its row has no label.")
                else:
                    cells[PARTS] = JOINER.join(part.name for part in case.parts if part.name)
                    cells |= _uids_of(root, case) if case.key in dicom else {}
                    answered = ("label", "confidence", *classes, "unfamiliar")
                    cells |= zip(answered, next(answers), strict=True)
                if cells.get("unfamiliar") == "true":
                    self.unfamiliar.append(case.name)
                yield [cells.get(column, "") for column in header]

    def _answers(self, cases: list[CaseFrames]) -> Iterator[list[str]]:
        """Each case's cells, from `label` to `unfamiliar`. That is empty if it cannot be told."""
        model = self.model
        scored = model.score_cases(cases)
        found = model.decide(scored.raw, scored.unfamiliar, self.abstain_below, self.class_mix)
        for at, label in enumerate(found.labels):
            numbers = [f"{each:.6f}" for each in (found.confidence[at], *found.probabilities[at])]
            unfamiliar = str(found.unfamiliar[at]).lower() if model.saved.familiar else ""
            yield [label or "", *numbers, unfamiliar]


def _is_dicom(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            kind = kind_of(file.read(START))
    except OSError:  # decoding it says what is wrong
        return False
    return kind == "DICOM" or (kind is None and path.suffix.lower() in (".dcm", ".dicom"))


def _uids_of(root: Path, case: Case) -> dict[str, str]:
    """Those that the case's files share."""
    import pydicom  # slow to import

    ends = {root / part.files[at] for part in case.parts for at in (0, -1)}
    headers = [
        pydicom.dcmread(path, stop_before_pixels=True, force=True, specific_tags=list(UIDS))
        for path in filter(_is_dicom, ends)
    ]
    values = {name: {str(header.get(name) or "") for header in headers} for name in UIDS}
    return {name: found.pop() for name, found in values.items() if len(found) == 1}
