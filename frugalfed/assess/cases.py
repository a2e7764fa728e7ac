"""Labelled cases with a model's raw probabilities: of a site's hold-out, or of a plain folder.

Cases that the model is known to have been trained on, or whose patient was, are left out.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from frugalfed.assess.training import Training, heeded
from frugalfed.client.site import patients, pinned
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.real_site import held_out_of, snapshot
from frugalfed.client.store import images, pins
from frugalfed.core.arrays import Floats, Integers, Mask
from frugalfed.core.errors import InputError
from frugalfed.data.cases import Case, Form
from frugalfed.data.images import Unreadable
from frugalfed.data.intake import Intake, refuse, split_named
from frugalfed.data.naming import TRAIN
from frugalfed.data.patients import Seen, patient_names
from frugalfed.nn.predict import Predictor
from frugalfed.targets.labels import UNLABELLED, is_labelled

Warn = Callable[[str], None]


@dataclass(frozen=True)
class ScoredCases:
    raw: Floats  # [N, C], before any calibration
    labels: Integers
    patients: Integers
    kind: str = "cases"
    patients_known: bool = True  # whether any of them came with a patient's id
    trained_on: int = 0  # how many more were left out
    checked: bool = False  # whether anything is known here of the model's training
    unfamiliar: Mask | None = None  # [N]: unlike the cases that the model was trained on

    @property
    def unfamiliar_count(self) -> int:
        return 0 if self.unfamiliar is None else int(self.unfamiliar.sum())

    @property
    def has_findings(self) -> bool:
        return self.labels.ndim == 2

    def sides(self, at: int) -> tuple[Mask, Mask]:
        """The cases in which that class or finding is known, and which of those have it."""
        own = self.labels[:, at] if self.has_findings else (self.labels == at).astype(int)
        known = own != UNLABELLED
        return known, own[known] == 1

    def __str__(self) -> str:
        count = len(self.labels)
        people = len(np.unique(self.patients))
        whose = f", from {people} patients" if people < count else ", each taken as one patient"
        return f"{count} {self.kind}{whose}"


class NoHeldOutLabel(InputError):
    pass


def check_site(site: SiteFolder, form: Form) -> None:
    """Refuse a site whose labels or cases are not those of a model of that form."""
    own = site.config.form
    name = site.config.name
    if own.findings != form.findings:
        kinds = {False: "one class", True: "findings"}
        raise InputError(
            f"{name} labels a case with {kinds[own.findings]}, and the model with "
            f"{kinds[form.findings]}. Use a model that was trained on such labels."
        )
    if lacking := [part for part in form.parts if part not in own.parts]:
        raise InputError(
            f"The model knows the parts {', '.join(form.parts)}, and {name} does not name "
            f"{lacking[0]}. List them under `parts` in its site.yaml."
        )


def score_site(model: Predictor, path: Path, training: Training | None = None) -> ScoredCases:
    site = SiteFolder(path)
    check_site(site, model.saved.blueprint.form)
    training = training or Training()
    taken = snapshot(site, model.classes)
    labelled = taken["held_out"] & is_labelled(taken["labels"])
    if not labelled.any():
        fix = "Ask for some with `frugalfed site hold-out SITE --request 50`."
        if not (taken["held_out"] & ~taken["skipped"]).any():
            fix = "It has none to ask for: add images of new patients."
        raise NoHeldOutLabel(f"No held-out case of {path} has a label yet. {fix}")
    with site.reading() as db:
        known = heeded(images.known(db), site)
        # A model of no known run may be of any that the site took part in.
        here = set().union(*(pins.trained_on(db, run) for run in training.runs or [""]))
    trained = [*training.images(path), *(each for each in known if each.id in here)]
    shared = dict(zip((each.id for each in known), _of_same_patient(known, trained), strict=True))
    left_out = labelled & np.array([shared[image] for image in pinned.ids_of(taken)])
    _refuse_if_all(left_out[labelled], path)
    rest = taken | {"held_out": labelled & ~left_out}
    held = held_out_of(site, rest, model.saved.blueprint.preprocessing)
    assert held.patients is not None
    scored = model.score_source(held.source, held.rows)
    return ScoredCases(
        scored.raw,
        held.labels,
        held.patients,
        "held-out cases",
        patients_known=patients.how_many_known(site) != "none",
        trained_on=int(left_out.sum()),
        checked=bool(trained),
        unfamiliar=scored.unfamiliar,
    )


def score_folder(
    model: Predictor,
    root: Path,
    warn: Warn,
    sheet: Path | None = None,
    columns: Mapping[str, str] | None = None,
    split: str | None = None,
    usual_split: str | None = None,
    training: Training | None = None,
    groups: str | None = None,
    rule: str | None = None,
) -> ScoredCases:
    """Where there are several splits, `split` chooses one. Without it, `usual_split` does."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Name a site, or a folder of images.")
    form = model.saved.blueprint.form
    intake = Intake(
        root,
        sheet,
        columns,
        model.classes,
        groups,
        cases=model.reader.rule(rule),
        findings=form.findings,
        parts=form.parts,
    )
    counts = Counter(row.split for row in intake.rows)
    chosen = _chosen_split(counts, split, usual_split, sheet or root)
    found = intake.cases([chosen] if chosen else counts)
    refuse(found.problems)
    for line in (*intake.notes, *found.notes, *(f"{e} It is left out." for e in found.unreadable)):
        warn(line)
    if not len(found.cases):
        raise InputError(f"{root} has no labelled image. Give it a folder per class, or a sheet.")
    trained = training.images() if training else []
    checked = bool(trained)
    if chosen not in ("", TRAIN):  # as in a simulation on the same files
        trained += [each for copies in intake.cases([TRAIN]).seen for each in copies]
    shared = _of_same_patient([each for copies in found.seen for each in copies], trained)
    starts = np.cumsum([0, *(len(copies) for copies in found.seen[:-1])])
    left_out = np.logical_or.reduceat(shared, starts)
    _refuse_if_all(left_out, root)
    kept = np.flatnonzero(~left_out)
    cases = found.cases.take(kept)
    shown = [found.shown[at] for at in kept]
    for line in model.reader.unknown_parts(shown):
        warn(line)
    raw, unfamiliar = _score_files(model, found.root, shown)
    return ScoredCases(
        raw,
        cases.labels,
        cases.patients,
        f"cases of the split {chosen}" if chosen else "cases",
        patients_known=found.patients_known,
        trained_on=int(left_out.sum()),
        checked=checked,
        unfamiliar=unfamiliar,
    )


def _chosen_split(counts: Counter[str], wanted: str | None, usual: str | None, source: Path) -> str:
    """Empty for all of the images."""
    if wanted is None and len(counts) < 2:
        return ""
    if not (chosen := split_named(wanted or usual or "")) or chosen not in counts:
        listed = ", ".join(f"{name or 'none'} ({count})" for name, count in sorted(counts.items()))
        fix = "Choose one with --split." if any(counts) else "Leave out --split."
        raise InputError(f"{source} has these splits: {listed}. {fix}")
    return chosen


def _of_same_patient(scored: Sequence[Seen], trained: Sequence[Seen]) -> Mask:
    """Which of the scored images share a patient or a picture with a trained one."""
    names = patient_names([*scored, *trained])
    taken = set(names[len(scored) :])
    return np.array([name in taken for name in names[: len(scored)]], bool)


def _refuse_if_all(left_out: Mask, source: Path) -> None:
    if left_out.all():
        raise InputError(
            f"All {len(left_out)} labelled images of {source}, or their patients, are among the "
            "training images, so a score would mean nothing. Use other patients' images. If only "
            "their ids are the same, add --other-patients."
        )


def _score_files(model: Predictor, root: Path, cases: Sequence[Case]) -> tuple[Floats, Mask]:
    raw = []
    unfamiliar = []
    for chunk in model.reader.chunks(root, cases, "Scoring"):
        frames = []
        for _, read in chunk:
            if isinstance(read, Unreadable):
                raise read
            frames.append(read)
        scored = model.score_cases(frames)
        raw.append(scored.raw)
        unfamiliar.append(scored.unfamiliar)
    return np.concatenate(raw), np.concatenate(unfamiliar)
