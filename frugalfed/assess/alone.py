"""`compare`: a site's own model, from the labels that it gave the federation's, against that.

It all happens in this process, and leaves no record of a run at the site.
"""

import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from frugalfed.assess.cases import check_site
from frugalfed.client.alone import trained_alone
from frugalfed.client.local_run import LocalRun
from frugalfed.client.parts import Parts
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.pinned import ids_of
from frugalfed.client.site.real_site import RealSite, snapshot
from frugalfed.client.state import StateStore
from frugalfed.client.store.later_labels import labelled_after
from frugalfed.client.summing import probabilities
from frugalfed.core.arrays import Integers, NamedArrays
from frugalfed.core.errors import InputError
from frugalfed.core.settings import ModelSettings, Settings
from frugalfed.nn.blueprint import SavedModel
from frugalfed.nn.build import build_model
from frugalfed.nn.model import Model
from frugalfed.protocol.messages import RunSpec
from frugalfed.results.scoring import scoring_for
from frugalfed.targets.labels import is_labelled, only_where


class NothingToCompare(InputError):
    pass


@dataclass(frozen=True)
class Outcome:
    labels: int  # that the site's own model was trained on
    tally: NamedArrays  # of the federation's model
    changes: Integers  # from the site's own model to that

    def __add__(self, other: "Outcome") -> "Outcome":
        tally = {name: each + other.tally[name] for name, each in self.tally.items()}
        return Outcome(self.labels + other.labels, tally, self.changes + other.changes)


class _Snapshot(RealSite):
    def __init__(self, path: Path, run: RunSpec, taken: NamedArrays) -> None:
        super().__init__(path, run)
        self._taken = taken

    def _pin(self, cycle: int) -> NamedArrays:
        return self._taken


class Comparison:
    """`settings` say how the federation trained `saved`, which ended that `cycle`.

    Given the id of its `run`, a site alone does without the labels that came after that cycle.
    """

    def __init__(self, saved: SavedModel, settings: Settings, cycle: int, run: str = "") -> None:
        self._trained_in = run
        blueprint, used = saved.blueprint, settings.model
        how = {key: getattr(used, key) for key in ("pretrained", "frozen", "feature_precision")}
        settings = settings.model_copy(
            update={
                "model": ModelSettings(**blueprint.model.model_dump(), **how),
                "dataset": settings.dataset.model_copy(update=dict(blueprint.preprocessing)),
            }
        )
        if used.frozen:  # the encoder is the model's own, and the head starts anew
            model = Model.restored(saved, frozen=True)
        else:
            model = build_model(settings, blueprint.classes, form=blueprint.form)
        self._start = model.start
        self._together = model.weights_of(saved)
        self._encoder = model.encoder
        self._cycle = cycle
        self._parts = Parts()
        self.scoring = scoring_for(blueprint.form, blueprint.classes)
        self._run = RunSpec(
            id=uuid.uuid4().hex,
            settings=settings.for_sites(),
            classes=blueprint.classes,
            form=blueprint.form,
            digest=model.network.digest,
            encoder=self._encoder.name if self._encoder else "",
        )

    def at(self, path: Path) -> Outcome:
        taken = self._as_of_the_cycle(SiteFolder(path))
        labelled = is_labelled(taken["labels"])
        for side, what in (
            (taken["held_out"], "held-out label"),
            (~taken["held_out"], "label to train on"),
        ):
            if not (labelled & side).any():
                raise NothingToCompare(f"{path} has no {what}.")
        site = _Snapshot(path, self._run, taken)
        with tempfile.TemporaryDirectory() as scratch:
            run = LocalRun(self._run, site, StateStore(Path(scratch, "state"), False), self._parts)
            if self._encoder and not run.has_encoder():
                run.keep_encoder(self._encoder.weights())
            held = run.inputs(site.held_out(self._cycle))
            alone = trained_alone(run, self._cycle, self._start)
        probs = []
        for weights in (self._together, alone):
            run.network.load(weights)
            probs.append(probabilities(run.network, held))
        together, own = map(self.scoring.answers, probs)
        assert held.patients is not None
        outcome = Outcome(
            int((labelled & ~taken["held_out"]).sum()),
            self.scoring.tally(probs[0], held.labels, held.patients),
            self.scoring.changes(together, own, held.labels, held.patients),
        )
        if self.scoring.over_alone(outcome.tally, outcome.changes) is None:
            raise NothingToCompare(f"{path} has no finding in some held-out cases and not others.")
        return outcome

    def _as_of_the_cycle(self, site: SiteFolder) -> NamedArrays:
        """The site's snapshot, with every held-out label but no later label for training."""
        check_site(site, self._run.form)
        taken = snapshot(site, self._run.classes)
        with site.reading() as db:
            later = labelled_after(db, self._trained_in, self._cycle)
        too_late = np.isin(ids_of(taken), list(later)) & ~taken["held_out"]
        return taken | {"labels": only_where(~too_late, taken["labels"])}
