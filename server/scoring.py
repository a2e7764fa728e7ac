"""Scores a run's model: on a central test set, or else on the sites' own hold-outs."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from frugalfed.core.arrays import Floats, Inputs, NamedArrays
from frugalfed.data.dataset import Split
from frugalfed.data.feature_cache import shared_folder
from frugalfed.data.images import content_id
from frugalfed.nn.blueprint import SavedModel
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.precision import pick_precision
from frugalfed.protocol.weights import Weights, sha256_of
from frugalfed.results.by_patient import ByPatient
from frugalfed.results.cycle import Cycle
from frugalfed.results.evaluation import Evaluation
from frugalfed.results.paired import OverAlone, Paired, changes
from frugalfed.results.run_folder import RunFolder
from frugalfed.rounds.federation import Federation
from frugalfed.rounds.progress import Progress
from frugalfed.rounds.scoring import ScoringRound

TEST_SET, VALIDATION_SET = "test set", "validation set"


class Scorer:
    def __init__(self, federation: Federation, folder: RunFolder, test: Split | None) -> None:
        self._federation = federation
        self._folder = folder
        self._test = test

    def __call__(self, progress: Progress, ends_cycle: bool = False) -> Cycle:
        """At a cycle's end, the last cycle's model is scored on the same images."""
        federation = self._federation
        network = federation.network
        classes = federation.run.classes
        weights = progress.model
        held = progress.pins.holdings(federation.aggregator)
        earlier = None
        if ends_cycle and (file := self._folder.cycle_model(len(progress.cycles))).exists():
            earlier = network.weights_of(SavedModel.read(file))
        parts: dict[str, NamedArrays] = {}
        withheld, gain, over_alone = 0, None, None
        if (test := self._test) is None:
            sizes = progress.pins.census.sizes
            alone = ends_cycle and self._may_compare(progress)
            scoring = ScoringRound(federation, progress, earlier, alone)
            sums, parts = scoring.finish(federation.replies(scoring.exchange))
            covered = list(parts) if federation.aggregator.shows_each_site else scoring.scoring
            total, gain = Evaluation.of_sums(sums, classes), sums.get("gain")
            over_alone = _over_alone([*parts.values()] or [sums], classes)
            withheld = sum(sizes[site].held_out for site in covered or sizes) - total.images
        else:
            before = None if earlier is None else self._probabilities(earlier).argmax(axis=1)
            probs = self._probabilities(weights)
            patients = np.arange(len(test)) if test.groups is None else test.groups
            total = Evaluation.exact(probs, test.labels, classes, patients)
            if before is not None:
                gain = changes(probs.argmax(axis=1), before, test.labels, patients, len(classes))
            tuning = federation.settings.dataset.validation_images
            covered = [VALIDATION_SET if tuning else TEST_SET]
        return Cycle(
            labels=progress.pins.census.labels,
            label_counts={site: each.label_counts for site, each in held.items()},
            **total.headline(),
            evaluation=total,
            per_site={site: Evaluation.of_sums(each, classes) for site, each in parts.items()},
            withheld=withheld,
            evaluated_on=covered,
            corrections={site: each.corrections for site, each in held.items() if each.corrections},
            model_sha256=sha256_of(network.saved(weights).tensors),
            gain=None if gain is None else Paired.of(gain, classes),
            over_alone=over_alone,
            over_alone_per_site={
                site: own for site, each in parts.items() if (own := _over_alone([each], classes))
            },
            hold_out_left=progress.pins.hold_out_left,
            by_patient=test is None or test.groups is not None,
        )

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
        encoder, images = self._federation.network.encoder, self._test.images
        if encoder is None:
            return images
        ids, name = [content_id(x.tobytes()) for x in images], self._federation.run.encoder
        wanted = self._federation.settings.model.feature_precision
        precision = pick_precision(wanted, encoder.whole.device)
        return encoder.features(shared_folder(), name, ids, images, np.arange(len(ids)), precision)


def _over_alone(parts: Sequence[NamedArrays], classes: Sequence[str]) -> OverAlone | None:
    """Of those parts that have a comparison. A site with no model of its own sends zeros."""
    if not (known := [each for each in parts if np.any(each.get("over_alone", 0))]):
        return None
    right = sum(ByPatient(*each["by_patient"][0].tolist()).gained for each in known)
    return OverAlone.of(right, np.sum([each["over_alone"] for each in known], axis=0), classes)
