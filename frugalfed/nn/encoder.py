"""A frozen model's stem: it turns each case into features, once."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from frugalfed.core.arrays import Floats, Integers, NamedArrays
from frugalfed.core.errors import Refusal
from frugalfed.core.parallel import long_job
from frugalfed.data.feature_cache import FeatureCache
from frugalfed.data.frames import FrameSource
from frugalfed.nn.adapter import Adapted
from frugalfed.nn.network import Network
from frugalfed.nn.pooling import Block, Pooling
from frugalfed.nn.precision import computing_in
from frugalfed.protocol.weights import Layout, Slot, Weights

IMAGES_PER_SAVE = 256  # about: what a stopped site loses
FEATURES_PER_BATCH = 4096


class Encoder:
    """All of a network but its last linear layer: images in, features out."""

    def __init__(self, whole: Network) -> None:
        self.whole = whole
        self.width = whole.pooling.width

    @cached_property
    def name(self) -> str:
        """A hash of all that decides an image's features."""
        return self.whole.blueprint.encoder_name(self.tensors())

    @cached_property
    def layout(self) -> Layout:
        """In the order of the published names, so that no library's version changes it."""
        tensors = sorted(self.tensors().items())
        return Layout(tuple(Slot(name, t.shape, t.dtype.kind == "f") for name, t in tensors))

    def tensors(self) -> NamedArrays:
        """As a model file has them."""
        tensors = self.whole.tensors_of(self.whole.weights())
        for name in self.whole.head_names.values():
            del tensors[name]
        return tensors

    def weights(self) -> Weights:
        """As they are sent to a site."""
        return self.layout.join(self.tensors())

    def load(self, tensors: NamedArrays) -> None:
        present = self.whole.tensors_of(self.whole.weights())
        self.whole.load(self.whole.weights_from(present | tensors))
        vars(self).pop("name", None)

    def features(
        self,
        cache: Path,
        name: str,
        ids: Sequence[str],
        source: FrameSource,
        rows: Integers,
        precision: str = "float32",
        whose: str = "the test images",
    ) -> Floats:
        """[len(ids), D], from the cache where it has them. Encoder `name` must be loaded."""
        whole = self.whole
        store = FeatureCache(cache, self._cache_key(name, precision))
        features, missing = store.read(ids, self.width)
        if not len(missing):
            return features
        batch = whole.scoring_batch
        step = batch * max(1, IMAGES_PER_SAVE // batch)
        with (
            long_job(f"Features of {whose}", len(missing)) as advance,
            computing_in(precision, whole.module, whole.device),
        ):
            for part in np.split(missing, range(step, len(missing), step)):
                for some in np.split(part, range(batch, len(part), batch)):
                    features[some] = whole.case_features(map(source.case, rows[some])).numpy()
                    advance(len(some))
                store.write([ids[at] for at in part], features[part])
        return features

    def _cache_key(self, name: str, precision: str) -> str:
        whole = self.whole
        # A model given from Python may change its layers and keep its name and weights.
        layers = [type(part).__qualname__ for part in whole.module.modules()]
        if whole.blueprint.has_two_trunks:  # which a library or `plain_trunks` builds alike
            layers = []
        key = [name, layers] if precision == "float32" else [name, layers, precision]
        # Another kind of device, or another batch size, rounds differently.
        key += [whole.device.type] if whole.device.type != "cpu" else []
        key += [str(whole.chosen_batch)] if whole.chosen_batch else []
        key += [repr(whole.pooling)] if whole.pooling.parts else []
        return hashlib.sha256(repr(key).encode()).hexdigest()[:32]

    @torch.no_grad()
    def check(self) -> None:
        """Refuse a model that does anything after its head, or around it."""
        inputs = self.whole.blueprint.preprocessing
        shape = (2, inputs.channels, inputs.size, inputs.size)
        seen: list[Tensor] = []
        with self.whole.head.register_forward_hook(lambda _, __, output: seen.append(output)):
            self.whole.module.eval()
            logits = self.whole.logits(torch.zeros(shape, device=self.whole.device))
        if len(seen) != 1 or not torch.equal(seen[0], logits):
            raise Refusal(
                "The model's logits are not just those of its last linear layer, "
                "so it cannot be frozen. Leave out model.frozen."
            )


class Head(Network):
    """The last layer as a network of its own, whose inputs are the encoder's features."""

    def __init__(self, encoder: Encoder, seed: int = 0) -> None:
        whole = encoder.whole
        layer = whole.head

        def linear(*_: int) -> nn.Module:
            if isinstance(layer, Adapted):
                return Adapted(*layer.sizes)
            return nn.Linear(layer.in_features, layer.out_features, layer.bias is not None)

        super().__init__(whole.blueprint, whole.device, linear, seed)
        self._encoder = encoder
        self.scoring_batch = FEATURES_PER_BATCH

    def _pooling(self) -> Pooling:
        """None: its inputs are pooled already."""
        return Pooling((), (Block(self.head.in_features, "summary"),))

    def fresh(self, seed: int) -> Network:
        return Head(self._encoder, seed)

    def inputs(self, batch: Tensor) -> Tensor:
        return batch
