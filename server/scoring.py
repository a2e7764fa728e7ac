"""Scores a run's model: on a central test set, or else on the sites' own hold-outs."""

from functools import cached_property

import numpy as np

from frugalfed.core.arrays import Inputs
from frugalfed.data.dataset import Split
from frugalfed.data.feature_cache import shared_folder
from frugalfed.data.images import content_id
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.precision import pick_precision
from frugalfed.protocol.weights import sha256_of
from frugalfed.results.evaluation import Evaluation
from frugalfed.results.metrics import Tally
from frugalfed.results.run_folder import Cycle
from frugalfed.strategies.federation import Federation

TEST_SET, VALIDATION_SET = "test set", "validation set"


class Scorer:
    def __init__(self, federation: Federation, test: Split | None) -> None:
        self._federation, self._test = federation, test

    def __call__(self) -> Cycle:
        federation, weights = self._federation, self._federation.progress.weights
        assert weights is not None
        network, classes, held = federation.network, federation.run.classes, federation.holdings()
        tallies: dict[str, Tally] = {}
        withheld = 0
        if self._test is None:
            exchange, sizes = federation.evaluation(weights), federation.census.sizes
            tally, tallies = federation.tallies(federation.answers(exchange))
            covered = list(tallies)
            if federation.settings.secure:
                covered = [site for site in exchange.tasks if sizes[site].held_out]
            total = Evaluation.of(tally, classes)
            withheld = sum(sizes[site].held_out for site in covered or sizes) - tally.images
        else:
            network.load(weights)
            probs = network.score(ImageSet.on(network.device, self._inputs)).probs
            total = Evaluation.exact(probs.cpu().numpy(), self._test.labels, classes)
            tuning = federation.settings.dataset.validation_images
            covered = [VALIDATION_SET if tuning else TEST_SET]
        return Cycle(
            labels=federation.census.labels,
            label_counts={site: each.label_counts for site, each in held.items()},
            **total.headline(),
            evaluation=total,
            per_site={site: Evaluation.of(tally, classes) for site, tally in tallies.items()},
            withheld=withheld,
            evaluated_on=covered,
            corrections={site: each.corrections for site, each in held.items() if each.corrections},
            model_sha256=sha256_of(network.saved(weights).tensors),
        )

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
