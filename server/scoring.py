"""Scores a run's model: on a central test set, or else on the sites' own hold-outs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from frugalfed.core.arrays import Floats, Inputs, NamedArrays
from frugalfed.data.dataset import Split
from frugalfed.data.feature_cache import shared_folder
from frugalfed.nn.blueprint import SavedModel
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.precision import pick_precision
from frugalfed.protocol import messages
from frugalfed.protocol.weights import Weights
from frugalfed.results.cycle import TEST_SET, VALIDATION_SET, Cycle, forecast_after
from frugalfed.results.evaluation import HEADLINE
from frugalfed.results.paired import OverAlone
from frugalfed.results.run_folder import RunFolder
from frugalfed.results.score_terms import EARLIER_MODELS
from frugalfed.results.scoring import Scoring, scoring_for
from frugalfed.rounds import noised
from frugalfed.rounds.cycle import pin
from frugalfed.rounds.federation import Federation
from frugalfed.rounds.progress import Progress
from frugalfed.rounds.scoring import ScoringRound
from frugalfed.strategies.method import rounds_per_cycle


class Scorer:
    def __init__(self, federation: Federation, folder: RunFolder, test: Split | None) -> None:
        self._federation = federation
        self._folder = folder
        self._test = test

    def __call__(self, progress: Progress, ends_cycle: bool = False) -> Cycle:
        """At a cycle's end, earlier cycles' models are scored on the same images."""
        federation = self._federation
        earlier = self._earlier_models(len(progress.cycles)) if ends_cycle else []
        held = progress.pins.holdings(federation.aggregator)
        alone = ends_cycle and self._may_compare(progress)
        scores = self._at_sites(progress, earlier, alone)
        if self._test is not None:
            scores |= self._on_test_set(self._test, progress.model, earlier)
        scores |= scores["evaluation"].headline()
        scores["labels"] = progress.pins.census.labels
        if not federation.aggregator.is_exact:
            scores |= self._with_noise(progress, ends_cycle)
        unlabelled = sum(each.unlabelled for each in held.values())
        if ends_cycle and federation.run.form.findings:
            scores["thresholds"] = progress.description.decision.thresholds(federation.run.classes)
        census = progress.pins.census
        cycle = Cycle(
            labelled={site: census.sizes.get(site, census.together).labelled for site in held},
            weak=census.together.weak,
            label_counts={site: each.label_counts for site, each in held.items()},
            corrections={site: each.corrections for site, each in held.items() if each.corrections},
            model_sha256=federation.model.saved(progress.model).sha256,
            hold_out_left=progress.pins.hold_out_left,
            unlabelled=unlabelled if federation.aggregator.is_exact else None,
            **scores,
        ).given()
        forecast = forecast_after([*progress.cycles, cycle])
        return cycle.model_copy(update={"forecast": forecast})

    def again(self, ended: Progress) -> None:
        """Score a finished run's last model on the held-out labels that the sites have now."""
        federation = self._federation
        *before, last = ended.cycles
        progress = replace(
            ended,
            sites=federation.members(),
            cycle=len(ended.cycles),
            done=len(ended.cycles) * rounds_per_cycle(federation.settings),
            weights=federation.model.weights_of(SavedModel.read(self._folder.model_file)),
        )
        progress = pin(federation, progress)
        scores = self._at_sites(progress, self._earlier_models(len(before)), alone=False)
        # These describe the training, and the sites may have other labels for it by now.
        for name in ("changed", "over_alone", "over_alone_per_site"):
            del scores[name]
        held_out = sum(own.held_out for own in progress.pins.census.sizes.values())
        scores |= scores["evaluation"].headline()
        scores["labels"] = last.training_labels + held_out
        scores["hold_out_left"] = progress.pins.hold_out_left
        cycles = [*before, last.model_copy(update=scores).given()]
        federation.tell(progress.sites, messages.Finish(run=federation.run))
        self._folder.summarise(cycles, federation.run.classes, self._folder.summary().seconds)
        self._folder.end_scoring()

    def _earlier_models(self, ended: int) -> list[Weights]:
        """That of the last cycle to have ended, and then the first cycle's if it is another."""
        files = map(self._folder.cycle_model, [ended, 1] if ended > 1 else [ended])
        saved = (SavedModel.read(f, with_encoder=False) for f in takewhile(Path.exists, files))
        return [*map(self._federation.model.weights_of, saved)]

    def _at_sites(
        self, progress: Progress, earlier: Sequence[Weights], alone: bool
    ) -> dict[str, Any]:
        """The fields of a `Cycle` that the sites' replies give."""
        federation = self._federation
        remote = self._folder.settings.superlink is not None
        asking = ScoringRound(federation, progress, earlier, alone, remote)
        scoring = asking.scoring
        replies = federation.replies(asking.exchange) if asking.exchange.tasks else ()
        sums, parts = asking.finish(replies)
        sizes = progress.pins.census.sizes
        holding = [site for site, own in sizes.items() if own.held_out]
        heard = list(parts) if federation.aggregator.shows_each_site else asking.holding
        unheard = sum(sizes[site].held_out for site in holding if site not in heard)
        parts = {site: each for site, each in parts.items() if not each["withheld"]}
        sent = list(parts) if federation.aggregator.shows_each_site else heard
        changed, compared = map(int, sums.get("changed", (0, 0)))
        cases = scoring.cases(sums)
        alone_at = {site: _over_alone([each], scoring) for site, each in parts.items()}
        return {
            "evaluation": scoring.evaluation(sums),
            "per_site": {site: scoring.evaluation(each) for site, each in parts.items()},
            "evaluated_on": sent,
            "withheld": int(sums["withheld"]) + unheard,
            "withheld_by": [site for site in holding if site not in sent],
            **{name: scoring.paired(sums[name], cases) for name in EARLIER_MODELS if name in sums},
            "over_alone": _over_alone([*parts.values()] or [sums], scoring),
            "over_alone_per_site": {site: own for site, own in alone_at.items() if own},
            "by_patient": not sums["no_patients"],
            "changed": (changed, compared) if compared else None,
        }

    def _with_noise(self, progress: Progress, ends_cycle: bool) -> dict[str, Any]:
        """The fields of a private run's `Cycle`. Its hold-outs pay for one scoring a cycle."""
        fields: dict[str, Any] = {"noised_labels": noised.labels(self._federation, progress)}
        if ends_cycle and self._test is None:
            scores = noised.scores(self._federation, progress)
            fields |= {name: (each := getattr(scores, name)) and each.value for name in HEADLINE}
            fields |= {
                "noised": scores,
                "labels": progress.pins.census.labels + scores.patients,
                "evaluated_on": list(progress.pins.census.sizes),
            }
        return fields

    def _on_test_set(
        self, test: Split, model: Weights, earlier: Sequence[Weights]
    ) -> dict[str, Any]:
        """The fields of a `Cycle` that a central test set gives."""
        scoring = scoring_for(self._federation.run.form, self._federation.run.classes)
        probs = self._probabilities(model)
        patients = np.arange(len(test)) if test.groups is None else test.groups
        tuning = self._federation.settings.dataset.validation_images
        scores: dict[str, Any] = {
            "evaluation": scoring.exact(probs, test.labels, patients),
            "evaluated_on": [VALIDATION_SET if tuning else TEST_SET],
            "by_patient": test.patients_known,
        }
        for name, weights in zip(EARLIER_MODELS, earlier, strict=False):
            before = scoring.answers(self._probabilities(weights))
            sums = scoring.changes(scoring.answers(probs), before, test.labels, patients)
            scores[name] = scoring.paired(sums, len(test))
        return scores

    def _may_compare(self, progress: Progress) -> bool:
        federation = self._federation
        if not federation.settings.compare_alone or federation.aggregator.shows_each_site:
            return federation.settings.compare_alone
        sizes = progress.pins.census.sizes
        # Their images would be in one total and not in the other, and so show in the difference.
        if lacking := [site for site, own in sizes.items() if own.held_out and not own.labelled]:
            federation.note(
                f"Warning: cycle {progress.cycle} is not compared with each site alone. Under "
                "secure sums every site with a hold-out needs labels to train on, and these have "
                f"none: {', '.join(lacking)}."
            )
        return not lacking

    def _probabilities(self, weights: Weights) -> Floats:
        (network := self._federation.network).load(weights)
        return network.score(ImageSet.on(network.device, self._inputs)).probs.cpu().numpy()

    @cached_property
    def _inputs(self) -> Inputs:
        assert self._test is not None
        encoder, frames = self._federation.encoder, self._test.frames
        if encoder is None:
            return frames.images()
        ids, name = frames.ids(), self._federation.run.encoder
        wanted = self._federation.settings.model.feature_precision
        precision = pick_precision(wanted, encoder.whole.device)
        return encoder.features(shared_folder(), name, ids, frames, np.arange(len(ids)), precision)


def _over_alone(parts: Sequence[NamedArrays], scoring: Scoring) -> OverAlone | None:
    """Of those parts that have a comparison. A site with no model of its own sends zeros."""
    if not (known := [each for each in parts if np.any(each.get("over_alone", 0))]):
        return None
    total = {name: np.sum([each[name] for each in known], axis=0) for name in known[0]}
    return scoring.over_alone(total, total["over_alone"])
