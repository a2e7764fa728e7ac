"""A saved model's answers for cases."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

from frugalfed.core.arrays import Floats, Integers, Mask, Pixels
from frugalfed.core.parallel import progress_bar
from frugalfed.data.frames import CaseFrames, FrameArray, FrameSource
from frugalfed.nn.blueprint import SavedModel
from frugalfed.nn.case_reader import CaseReader
from frugalfed.nn.device import CPU
from frugalfed.nn.given_images import Given, each_case, frames_of
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.network import ModelFactory, Network, Scores, filling_batches
from frugalfed.targets.answers import answers_of


@dataclass(frozen=True)
class Scored:
    raw: Floats  # [N, C]: the network's probabilities, before any calibration
    unfamiliar: Mask  # [N]
    features: Floats  # [N, D]


@dataclass(frozen=True)
class Predictions:
    labels: list[str | None]  # None where the case is unfamiliar, or the model abstains
    probabilities: Floats  # [N, C], in the order of the model's classes
    confidence: Floats  # [N]: of the label, or its least sure finding; also where it is withheld
    unfamiliar: Mask  # [N]: unlike the cases that the model was trained on
    model: str  # its name


class Predictor:
    """A trained model, with all that its file says of how to use it."""

    def __init__(
        self, saved: SavedModel, device: torch.device = CPU, factory: ModelFactory | None = None
    ) -> None:
        self.saved = saved
        self.network = Network.restored(saved, device, factory, trainable=False)
        self.classes = saved.blueprint.classes
        self.decision = saved.decision
        self.reader = CaseReader(saved)

    def predict(
        self,
        images: Given | Iterable[Given],
        abstain_below: float = 0,
        class_mix: dict[str, float] | None = None,
    ) -> Predictions:
        """Label one case or several.

        A case is a path (of an image, a volume, a clip or a series' folder), a PIL image, a uint8
        or uint16 array of one image, or a mapping from the names of its parts to any of those.
        `class_mix` says how common each class is. It changes the probabilities, and no label.
        """
        raw = [np.empty((0, len(self.classes)), np.float32)]
        unfamiliar = [np.empty(0, bool)]
        given = each_case(images)
        each = (frames_of(case, f"Case {at}", self.reader) for at, case in enumerate(given))
        with progress_bar("Predicting", len(given)) as advance:
            for some in filling_batches(each, self.network.scoring_batch):
                scored = self.score_cases(some)
                raw.append(scored.raw)
                unfamiliar.append(scored.unfamiliar)
                advance(len(some))
        return self.decide(
            np.concatenate(raw), np.concatenate(unfamiliar), abstain_below, class_mix
        )

    def frames(self, case: Given) -> CaseFrames:
        """What the model sees of one case: its `pixels`, and each frame's part."""
        return frames_of(case, "The case", self.reader)

    def score(self, pixels: Pixels, rows: Integers | None = None) -> Scored:
        """Run the network on images that have its size: [N, channels, size, size]."""
        images = ImageSet.on(self.network.device, pixels, rows)
        return self._scored(self.network.score(images, features=True))

    def score_source(self, source: FrameSource, rows: Integers) -> Scored:
        """Run it on some of a source's cases. Memory follows the largest."""
        if not self.reader.pools:
            return self.score(source.images(), rows)
        return self._scored(self.network.score_cases(map(source.case, rows)))

    def score_cases(self, cases: list[CaseFrames]) -> Scored:
        return self.score_source(FrameArray.of(cases), np.arange(len(cases)))

    def _scored(self, scores: Scores) -> Scored:
        features = scores.features.cpu().numpy()
        unfamiliar = np.zeros(len(features), bool)
        if self.saved.familiar is not None:
            unfamiliar = self.saved.familiar.is_unfamiliar(features)
        return Scored(scores.probs.cpu().numpy(), unfamiliar, features)

    def decide(
        self,
        raw: Floats,
        unfamiliar: Mask,
        abstain_below: float = 0,
        class_mix: dict[str, float] | None = None,
    ) -> Predictions:
        """The predictions for cases that have been scored."""
        target = self.network.target
        decision = self.decision.for_named_mix(class_mix, self.classes)
        name = self.saved.name_with(decision)
        answers = answers_of(raw, self.classes, decision, abstain_below, target)
        names = target.names(torch.from_numpy(answers.chosen), self.classes)
        given = answers.answered & ~unfamiliar
        labels = [label if is_given else None for label, is_given in zip(names, given, strict=True)]
        return Predictions(labels, answers.probabilities, answers.confidence, unfamiliar, name)
