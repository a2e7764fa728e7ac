"""A frozen run at a site: keeps the backbone that the server sent, and gives images' features."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from frugalfed.client.holding import Holding, Stores
from frugalfed.core.errors import Refusal
from frugalfed.core.files import write_bytes
from frugalfed.nn.frozen import Frozen
from frugalfed.protocol.weights import Weights


@dataclass
class Backbone:
    """One per process, since its sites share a network."""

    network: Frozen
    name: str
    _loaded: bool = False

    def keep(self, stores: Stores, weights: Weights) -> None:
        """On disk too, so that a worker can restart in the middle of a cycle."""
        file = self._file(stores)
        if not (self._loaded and file.exists()):
            self._load(weights)
            write_bytes(file, save(weights.named()))

    def features(self, stores: Stores, holding: Holding) -> Holding:
        """The same images and labels, with features in place of pixels."""
        if not self._loaded:
            try:
                arrays = load_file(self._file(stores))
            except (OSError, SafetensorError):
                raise Refusal(
                    "Its copy of the frozen backbone is gone. Restart or resume the run's server, "
                    "which then sends it again."
                ) from None
            self._load(Weights.from_named(arrays))
        features = self.network.features(
            stores.features, self.name, holding.ids, holding.pixels, holding.rows
        )
        return replace(holding, pixels=features, rows=np.arange(len(features)))

    def _file(self, stores: Stores) -> Path:
        return stores.backbones / f"{self.name}.safetensors"

    def _load(self, weights: Weights) -> None:
        network = self.network
        if not network.backbone_layout.fits(weights) or network.name_of(weights) != self.name:
            raise Refusal(
                "Its frozen backbone is not the server's. Install the same versions of frugalfed "
                "and of the model's package on both, then resume the run."
            )
        network.load_backbone(weights)
        self._loaded = True
