"""A saved model's answers for images."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

from frugalfed.core.arrays import Floats, Integers, Mask, Pixels
from frugalfed.core.parallel import in_chunks
from frugalfed.nn.blueprint import SavedModel
from frugalfed.nn.device import CPU
from frugalfed.nn.given_images import Given, each_image, pixels_of
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.network import ModelFactory, Network, Scores
from frugalfed.data.frames import FrameSource
from frugalfed.targets.answers import answers_of


@dataclass(frozen=True)
class Scored:
    raw: Floats  # [N, C]: the network's probabilities, before any calibration
    unfamiliar: Mask  # [N]
    features: Floats  # [N, D]


@dataclass(frozen=True)
class Predictions:
    labels: list[str | None]  # None where the image is unfamiliar, or the model abstains
    probabilities: Floats  # [N, C], in the order of the model's classes
    confidence: Floats  # [N]: the probability of the label, also where that is withheld
    unfamiliar: Mask  # [N]: unlike the images that the model was trained on
    model: str  # its name


class Predictor:
    """A trained model, with all that its file says of how to use it."""

    def __init__(
        self, saved: SavedModel, device: torch.device = CPU, factory: ModelFactory | None = None
    ) -> None:
        self.saved = saved
        self.network = Network.restored(saved, device, factory)
        self.classes = saved.blueprint.classes
        self.decision = saved.decision

    def predict(
        self,
        images: Given | Iterable[Given],
        abstain_below: float = 0,
        class_mix: dict[str, float] | None = None,
    ) -> Predictions:
        """Label one image or several: paths, PIL images, or uint8 or uint16 arrays.

        `class_mix` says how common each class is. It changes the probabilities, and no label.
        """
        inputs = self.saved.blueprint.preprocessing
        given = each_image(images)
        chunks = in_chunks(
            lambda at: pixels_of(given[at], f"Image {at}", inputs), range(len(given)), "Predicting"
        )
        raw = [np.empty((0, len(self.classes)), np.float32)]
        unfamiliar = [np.empty(0, bool)]
        for chunk in chunks:
            scored = self.score(np.array(chunk, np.uint8))
            raw.append(scored.raw)
            unfamiliar.append(scored.unfamiliar)
        return self.decide(
            np.concatenate(raw), np.concatenate(unfamiliar), abstain_below, class_mix
        )

    def score(self, pixels: Pixels, rows: Integers | None = None) -> Scored:
        """Run the network on images that have its size: [N, channels, size, size]."""
        images = ImageSet.on(self.network.device, pixels, rows)
        return self._scored(self.network.score(images, features=True))

    def score_source(self, source: FrameSource, rows: Integers) -> Scored:
        """Run it on some of a source's cases. Memory follows the largest."""
        if self.saved.frozen is None:
            return self.score(source.images(), rows)
        return self._scored(self.network.score_cases(map(source.case, rows)))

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
        """The predictions for images that have been scored."""
        target = self.network.target
        decision = self.decision.for_named_mix(class_mix, self.classes)
        name = self.saved.name_with(decision)
        answers = answers_of(raw, self.classes, decision, abstain_below, target)
        names = target.names(torch.from_numpy(answers.chosen), self.classes)
        given = answers.answered & ~unfamiliar
        labels = [label if is_given else None for label, is_given in zip(names, given, strict=True)]
        return Predictions(labels, answers.probabilities, answers.confidence, unfamiliar, name)
