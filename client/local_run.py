"""One run at one site: its images and its network. All of it can be rebuilt after a restart."""

from dataclasses import replace
from typing import Literal

import numpy as np

from frugalfed.client.interface import Site, SiteImages
from frugalfed.client.parts import Parts
from frugalfed.client.state import StateStore
from frugalfed.client.training.local_round import SiteData
from frugalfed.nn.device import pick_device, return_freed_memory
from frugalfed.nn.network import Network
from frugalfed.protocol.messages import Packet, RunSpec


class Lacking(Exception):
    """The task can be done once the server has sent this with it."""

    def __init__(self, what: Literal["encoder", "model", "restart"]) -> None:
        self.what = what


class LocalRun:
    def __init__(self, spec: RunSpec, site: Site, store: StateStore, parts: Parts) -> None:
        self.spec, self.site, self.store, self.parts = spec, site, store, parts
        self.settings, self.device = spec.settings, pick_device(spec.settings.device)
        self._resident: tuple[tuple[int, int], SiteData] | None = None

    @property
    def network(self) -> Network:
        return self.parts.network(self.spec)

    def loaded(self, packet: Packet) -> Network:
        """The network, with the task's weights."""
        if not packet.has("model"):
            raise Lacking("model")
        (network := self.network).load(packet.weights())
        return network

    def need_encoder(self) -> None:
        if self.spec.encoder and not self.parts.has_encoder(self.spec, self.site.cache):
            raise Lacking("encoder")

    def inputs(self, images: SiteImages) -> SiteImages:
        """The same images as the network takes them: for a head, their features."""
        if (encoder := self.network.encoder) is None:
            return images
        self.need_encoder()
        features = encoder.features(
            self.site.cache, self.spec.encoder, images.ids, images.pixels, images.rows
        )
        return replace(images, pixels=features, rows=np.arange(len(features)))

    def data(self, images: SiteImages) -> SiteData:
        return SiteData.on(self.device, self.inputs(images))

    def training_data(self, cycle: int) -> SiteData:
        """It stays on the device from round to round."""
        version = cycle, self.site.revision(cycle)
        if self._resident is None or self._resident[0] != version:
            self._resident = version, self.data(self.site.pinned(cycle))
            return_freed_memory()
        return self._resident[1]

    def finish(self) -> None:
        self.site.finish()
        self.store.clear()
        self._resident = None
