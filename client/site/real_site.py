"""A site folder as one run sees it: what the worker is given in place of a virtual site."""

import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import date
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from frugalfed.client.interface import PatientsKnown, SiteImages, WeakLabels
from frugalfed.client.pick import Pick
from frugalfed.client.site import hold_out, missing, patients, pinned, restored
from frugalfed.client.site.check import NO_LABEL_YET, check
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.frames import SiteFrames, refuse_several_frames
from frugalfed.client.site.purge import heeding_erasures
from frugalfed.client.site.scan import scan
from frugalfed.client.store import images, labels, pins, requests, weak_labels
from frugalfed.core.arrays import Integers, Mask, NamedArrays
from frugalfed.core.errors import Refusal
from frugalfed.core.files import write_bytes
from frugalfed.core.settings import Preprocessing
from frugalfed.nn.blueprint import SavedModel
from frugalfed.protocol.messages import RunSpec
from frugalfed.targets.labels import UNLABELLED, encoded, is_labelled


def snapshot(site: SiteFolder, classes: Sequence[str]) -> NamedArrays:
    """The site's cases as they are now, with labels in the order of `classes`."""
    if differing := set(classes) ^ set(site.config.classes):
        raise Refusal(
            f"The model's classes are not the site's: only one has {', '.join(sorted(differing))}. "
            "Give both the same list. If the classes have changed, start a new run, which can "
            "build on the old model with start_from."
        )
    scan(site)
    missing.refuse_if_vanished(site)
    with site.lock(), site.writing() as db:  # and not while another scan is halfway
        found = hold_out.records(db, site.config)
        weak = weak_labels.for_training(db)
    # Where readers could not tell, a weak label would overrule them.
    said = [None if each.skipped else weak.get(each.image) for each in found]
    return _weak_arrays(said, classes, site.config.findings) | {
        "ids": pinned.as_array(each.image for each in found),
        "labels": encoded([each.label for each in found], classes, site.config.findings),
        "skipped": np.array([each.skipped for each in found], bool),
        "held_out": np.array([each.held_out for each in found], bool),
        "patients": np.unique([each.patient for each in found], return_inverse=True)[1],
        "patient_keys": pinned.as_array(patients.patient_key(each.patient) for each in found),
    }


def _weak_arrays(
    said: Sequence[tuple[str, float] | None], classes: Sequence[str], findings: bool
) -> NamedArrays:
    if not any(said):
        return {}
    return {
        "weak_labels": encoded([each and each[0] for each in said], classes, findings),
        "weak_confidence": np.array([each[1] if each else 0 for each in said], np.float32),
    }


def held_out_of(site: SiteFolder, taken: NamedArrays, inputs: Preprocessing) -> SiteImages:
    return images_of(site, taken, taken["held_out"] & is_labelled(taken["labels"]), inputs)


def images_of(
    site: SiteFolder, taken: NamedArrays, wanted: Mask, inputs: Preprocessing
) -> SiteImages:
    """The `wanted` cases of a snapshot."""
    cases = pinned.cases_of(taken)
    weak = None
    if "weak_labels" in taken:
        weak = WeakLabels(taken["weak_labels"], taken["weak_confidence"])
    every = SiteImages(
        ids=cases.ids,
        labels=cases.labels,
        patients=cases.patients,
        patient_keys=pinned.ids_of(taken, "patient_keys"),
        weak=weak,
        source=SiteFrames(site, cases.ids, inputs),
        rows=np.arange(len(cases)),
    )
    return every.take(np.flatnonzero(wanted))


class RealSite:
    is_real = True

    def __init__(self, path: Path, run: RunSpec) -> None:
        self._path, self._run = path, run
        self.name, self.classes = self._site.config.name, self._site.config.classes
        self.form = self._site.config.form

    @property
    def _site(self) -> SiteFolder:
        """Opened anew each time, so that an edit of `site.yaml` needs no restart."""
        return SiteFolder(self._path)

    @property
    def request_limit(self) -> int | None:
        return self._site.config.max_requests

    @property
    def min_images(self) -> int:
        return self._site.config.min_images

    @property
    def patients_known(self) -> PatientsKnown:
        return patients.how_many_known(self._site)

    @property
    def cache(self) -> Path:
        return self._site.cache

    @property
    def models(self) -> Path:
        return self._site.models

    def caching(self) -> AbstractContextManager[None]:
        return heeding_erasures(self._site)

    def problems(self) -> int:
        found = check(self._site).problems
        return sum(len(lines) for kind, lines in found.items() if kind != NO_LABEL_YET)

    def recall(self, cycle: int | None) -> None:
        if cycle is not None:
            restored.refuse_if_restored(self._site, self._run.id, cycle)
        elif (first := self._pin_file(1)).exists() and not self._run.settings.is_private:
            # A run that stopped for want of labels must see those that have come since. In a
            # private run, whether there were any is an exact fact, which nothing may depend on.
            taken = pinned.read(first)
            if not is_labelled(taken["labels"][~taken["held_out"]]).any():
                first.unlink()

    def candidates(self, cycle: int) -> SiteImages:
        taken = self._snapshot()
        wanted = ~taken["held_out"] & ~taken["skipped"]
        return images_of(self._site, taken, wanted, self._run.settings.dataset)

    def hold_out_candidates(self) -> Sequence[str]:
        with self._site.writing() as db:
            unscored = pins.unscored(db, self._run.id)
            return [e for e in hold_out.unlabelled(db, self._site.config) if e not in unscored]

    def hold_out_draw(self, count: int, rng: np.random.Generator) -> Sequence[str]:
        candidates = self.hold_out_candidates()
        drawn = [candidates[at] for at in rng.permutation(len(candidates))]
        with self._site.reading() as db:
            patient_of = patients.patients(images.known(db), self._site.config)
        first_of: dict[str, str] = {}
        for image in drawn:
            first_of.setdefault(patient_of[image], image)
        return list(dict.fromkeys([*[*first_of.values()][: self.min_images], *drawn]))[:count]

    def hold_out_pool(self, cycle: int) -> SiteImages:
        taken = self._snapshot()
        wanted = self._scored(taken) & ~taken["skipped"]
        return images_of(self._site, taken, wanted, self._run.settings.dataset)

    def hold_out_part(self, budget: int) -> int:
        config = self._site.config
        return min(budget // 2, max(config.min_images, round(budget * config.hold_out)))

    def requested(self, cycle: int) -> Sequence[str] | None:
        with self._site.reading() as db:
            states = requests.states(db, self._run.id, cycle)
        return None if states is None else list(states)

    def request(self, cycle: int, picks: Sequence[Pick], query: str) -> None:
        with self._site.writing() as db:
            requests.open_batch(db, self._run.id, cycle, query, picks)

    def progress(self, cycle: int) -> tuple[int, int]:
        scan(self._site)
        if not self._pin_file(cycle).exists():
            missing.refuse_if_vanished(self._site)
        return self.recorded_progress(cycle)

    def recorded_progress(self, cycle: int) -> tuple[int, int]:
        """As `progress`, without a look at the image folder."""
        too_late = self._pin_file(cycle).exists()
        with self._site.reading() as db:
            states = requests.states(db, self._run.id, cycle) or {}
            labelled = labels.count_for_training(db)
        return labelled, 0 if too_late else list(states.values()).count("open")

    def pinned(self, cycle: int) -> SiteImages:
        taken = self._pin(cycle)
        return images_of(self._site, taken, ~taken["held_out"], self._run.settings.dataset)

    def revision(self, cycle: int) -> int:
        path = self._pin_file(cycle)
        return path.stat().st_size if path.exists() else 0

    def corrections(self, cycle: int) -> tuple[int, int] | None:
        with self._site.reading() as db:
            guesses = requests.guessed_classes(db, self._run.id, cycle)
        cases = pinned.cases_of(self._pin(cycle))
        guessed = np.array([image in guesses for image in cases.ids], bool)
        cases = cases.take(np.flatnonzero(guessed & is_labelled(cases.labels)))
        if len(np.unique(cases.patients)) < self.min_images:
            return None
        texts = [guesses[image] for image in cases.ids]
        guessed_labels = encoded(texts, self._run.classes, self.form.findings)
        differs = (guessed_labels != cases.labels) & (cases.labels != UNLABELLED)
        return len(cases), int(differs.reshape(len(cases), -1).any(axis=1).sum())

    def held_out(self, cycle: int) -> SiteImages:
        taken = self._pin(cycle)
        wanted = self._scored(taken) & is_labelled(taken["labels"])
        return images_of(self._site, taken, wanted, self._run.settings.dataset)

    def audit(self, cycle: int, guesses: Integers) -> None:
        """Nobody knows the unlabelled images' classes."""

    def keep_model(self, cycle: int, model: SavedModel) -> None:
        models, run = self._site.models, self._run
        ending = f"{run.id[:8]}-cycle-{cycle}.safetensors"
        model.keep(path := models / f"{date.today()}-{run.settings.name}-{ending}")
        for earlier in set(models.glob(f"*-{ending}")) - {path}:  # the cycle was done again
            earlier.unlink()

    def finish(self) -> None:
        with self._site.writing() as db:
            for cycle in range(1, self._run.settings.cycles + 1):
                requests.withdraw(db, (self._run.id, cycle))
                if cycle not in pins.cycles(db, self._run.id):
                    # So that it asks anew if the run is given more cycles.
                    requests.retire(db, self._run.id, cycle)
        shutil.rmtree(run_state(self._path, self._run), ignore_errors=True)

    def _snapshot(self) -> NamedArrays:
        site = self._site
        if site.config.findings != self._run.form.findings:
            raise Refusal(
                "Its `findings` in site.yaml is not as when the run began. Put that back, or start "
                "a new run."
            )
        taken = snapshot(site, self._run.classes)
        if not self._run.settings.model.frozen:  # before anybody is asked for a label
            refuse_several_frames(site, pinned.ids_of(taken))
        return taken

    def _scored(self, taken: NamedArrays) -> Mask:
        with self._site.reading() as db:
            unscored = pins.unscored(db, self._run.id)
        return taken["held_out"] & ~np.isin(pinned.ids_of(taken), list(unscored))

    def _pin(self, cycle: int) -> NamedArrays:
        path = self._pin_file(cycle)
        if not path.exists():
            taken = self._snapshot()
            with self._site.writing() as db:
                requests.withdraw(db, (self._run.id, cycle))
                pins.record(db, self._run.id, self._run.settings.name, cycle)
            write_bytes(path, save(taken))
        return pinned.read(path)

    def _pin_file(self, cycle: int) -> Path:
        return pinned.file_of(self._path, self._run.id, cycle)


def run_state(site: Path, run: RunSpec) -> Path:
    return site / "state" / run.id
