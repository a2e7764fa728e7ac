"""A model whose backbone never changes, so that it runs once per image and only the head trains."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from frugalfed.core.arrays import Floats, Integers, Pixels
from frugalfed.core.errors import Refusal
from frugalfed.core.parallel import progress_bar
from frugalfed.data.feature_cache import FeatureCache
from frugalfed.nn.blueprint import SavedModel
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.network import Network
from frugalfed.protocol.weights import Layout, Weights

IMAGES_PER_SAVE = 256  # about: what a stopped site loses
FEATURES_PER_BATCH = 4096


class Frozen(Network):
    """The head of `whole` as a network of its own. Its inputs are features, in place of pixels."""

    def __init__(self, whole: Network, seed: int = 0) -> None:
        head = whole.head

        def only_head(*_: int) -> nn.Module:
            return nn.Linear(head.in_features, head.out_features, head.bias is not None)

        super().__init__(whole.blueprint, whole.device, only_head, seed)
        self.whole, self.scoring_batch = whole, FEATURES_PER_BATCH
        name = next(name for name, part in whole.module.named_modules() if part is head)
        self._names = {slot.name: f"{name}.{slot.name}".lstrip(".") for slot in self.layout.slots}
        self.backbone_layout = Layout(
            tuple(slot for slot in whole.layout.slots if slot.name not in self._names.values())
        )

    def fresh(self, seed: int) -> Network:
        return Frozen(self.whole, seed)

    def inputs(self, pixels: Tensor) -> Tensor:
        return pixels

    def saved(self, weights: Weights) -> SavedModel:
        """The whole model, with that head."""
        tensors = self.whole.layout.split(self.whole.weights())
        tensors |= {self._names[name]: each for name, each in self.layout.split(weights).items()}
        return self.whole.saved(self.whole.layout.join(tensors))

    def backbone(self) -> Weights:
        return self.backbone_layout.join(self.whole.layout.split(self.whole.weights()))

    def load_backbone(self, backbone: Weights) -> None:
        tensors = self.whole.layout.split(self.whole.weights())
        self.whole.load(self.whole.layout.join(tensors | self.backbone_layout.split(backbone)))

    def take_from(self, whole: Weights) -> Weights:
        """Load the whole model's weights, and return those of its head."""
        self.whole.load(whole)
        tensors = self.whole.layout.split(whole)
        return self.layout.join({own: tensors[name] for own, name in self._names.items()})

    def name_of(self, backbone: Weights) -> str:
        """A hash of all that decides an image's features. The classes play no part in it."""
        digest = hashlib.sha256(self.blueprint.model_dump_json(exclude={"classes"}).encode())
        digest.update(self.backbone_layout.sha256(backbone).encode())
        return digest.hexdigest()[:32]

    def features(
        self, cache: Path, name: str, ids: Sequence[str], pixels: Pixels, rows: Integers
    ) -> Floats:
        """[len(ids), D], from the cache where it has them. Backbone `name` must be loaded."""
        # A model given from Python may change its layers and keep its name and weights.
        layers = [type(part).__qualname__ for part in self.whole.module.modules()]
        store = FeatureCache(cache, hashlib.sha256(repr([name, layers]).encode()).hexdigest()[:32])
        features, missing = store.read(ids, self.head.in_features)
        batch = self.whole.scoring_batch
        step = batch * max(1, IMAGES_PER_SAVE // batch)
        with progress_bar("Computing features", len(missing)) as advance:
            for start in range(0, len(missing), step):
                part = missing[start : start + step]
                # Whole batches only: a short one rounds differently, and results would then
                # depend on what the cache held.
                padded = np.resize(rows[part], len(part) + -len(part) % batch)
                scores = self.whole.score(ImageSet.on(self.device, pixels, padded), features=True)
                features[part] = scores.features[: len(part)].cpu().numpy()
                store.write([ids[at] for at in part], features[part])
                advance(len(part))
        return features

    @torch.no_grad()
    def check(self) -> None:
        """Refuse a model that does anything after its head, or around it."""
        inputs, seen = self.blueprint.preprocessing, []
        shape = (2, inputs.channels, inputs.size, inputs.size)
        with self.whole.head.register_forward_hook(lambda _, __, output: seen.append(output)):
            self.whole.module.eval()
            logits = self.whole.logits(torch.zeros(shape, device=self.device))
        if len(seen) != 1 or not torch.equal(seen[0], logits):
            raise Refusal(
                "The model's logits are not just those of its last linear layer, "
                "so it cannot be frozen. Leave out model.frozen."
            )
