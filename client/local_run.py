"""One run at one site: its images and its network. All of it can be rebuilt after a restart."""

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import Literal

import numpy as np

from frugalfed.client.interface import Site, SiteImages, SiteInputs
from frugalfed.client.parts import Parts
from frugalfed.client.sample import Sample, by_seed
from frugalfed.client.state import StateStore
from frugalfed.client.training.local_round import SiteData
from frugalfed.core.arrays import Integers
from frugalfed.nn.description import Description
from frugalfed.nn.device import pick_device, return_freed_memory
from frugalfed.nn.model import Model
from frugalfed.nn.network import Network
from frugalfed.nn.precision import pick_precision
from frugalfed.protocol.messages import Packet, RunSpec
from frugalfed.protocol.weights import Weights
from frugalfed.targets.labels import UNLABELLED, is_labelled

FIRST_DECODER = 2  # whose features are cached under the encoder's name alone
CASES_AHEAD = 8  # whose features are computed between two looks for a task


class Lacking(Exception):
    """The task can be done once the server has sent this with it."""

    def __init__(self, what: Literal["encoder", "model", "restart", "roster"]) -> None:
        self.what = what


class LocalRun:
    def __init__(self, spec: RunSpec, site: Site, store: StateStore, parts: Parts) -> None:
        self.spec = spec
        self.site = site
        self.store = store
        self.parts = parts
        self.settings = spec.settings
        self.device = pick_device(spec.settings.device)
        self.sample: Sample = by_seed(spec.settings)  # a private run's release has its own
        self._resident: tuple[tuple[int, int], SiteData] | None = None
        self._ahead: Iterator[None] = iter(())
        self._ahead_of = 0  # the cycle whose labels are awaited meanwhile

    @property
    def model(self) -> Model:
        return self.parts.model_of(self.spec)

    @property
    def network(self) -> Network:
        return self.model.network

    @cached_property
    def precision(self) -> str:
        """Of this site's features. It holds for the whole run, even if the machine is replaced."""
        wanted = self.settings.model.feature_precision
        best = pick_precision(wanted, self.device)
        return self.store.settled("precision", best) if wanted == "auto" else best

    def loaded(self, packet: Packet) -> Network:
        """The network, with the task's weights."""
        if not packet.has("model"):
            raise Lacking("model")
        (network := self.network).load(packet.weights())
        return network

    def has_encoder(self) -> bool:
        return self.parts.has_encoder(self.spec, self.site.models)

    def need_encoder(self) -> None:
        if self.spec.encoder and not self.has_encoder():
            raise Lacking("encoder")

    def keep_encoder(self, weights: Weights) -> None:
        self.parts.keep_encoder(self.spec, self.site.models, weights)
        # An earlier release's copy, which nothing reads.
        (self.site.cache / f"encoder-{self.spec.encoder}.safetensors").unlink(missing_ok=True)

    def publish(self, cycle: int, weights: Weights, description: str) -> None:
        """Keep the model that the cycle has ended with. `description` is JSON."""
        self.need_encoder()
        described = Description.model_validate_json(description)
        self.site.keep_model(cycle, self.model.saved_for(self.site.models, weights, described))

    def sampled(self, cases: SiteImages, cycle: int) -> SiteImages:
        drawn = self.sample(cases, cycle)
        return cases if drawn.all() else cases.take(np.flatnonzero(drawn))

    def pinned(self, cycle: int) -> SiteImages:
        """What the cycle trains on."""
        return self.sampled(self.site.pinned(cycle), cycle)

    def audit(self, cycle: int, guesses: Integers) -> tuple[int, int] | None:
        """As `Site.audit`, given a guess for each unlabelled case of the sample."""
        if self.site.is_real:
            return None
        cases = self.site.pinned(cycle)
        drawn = self.sample(cases, cycle)[~is_labelled(cases.labels)]
        of_all = np.full(len(drawn), UNLABELLED)
        of_all[drawn] = guesses
        return self.site.audit(cycle, of_all)

    def await_labels(self, cycle: int) -> None:
        """People now label for this cycle, so there is time for the next one's features."""
        if cycle > self._ahead_of:
            self._ahead_of = cycle
            self._ahead = self._features_after(cycle)

    def work_ahead(self) -> bool:
        """Do a few seconds of that. False if nothing is left."""
        return next(self._ahead, False) is None

    def _features_after(self, cycle: int) -> Iterator[None]:
        """Of the held-out cases that this cycle will score, then of the next one's sample."""
        if not (self.spec.encoder and self.has_encoder()):
            return
        held = self.site.hold_out_pool(cycle)
        is_asked = np.isin(held.ids, self.site.requested(cycle) or ())
        yield from self._features_of(held.take(np.flatnonzero(is_asked | is_labelled(held.labels))))
        following = min(cycle + 1, self.settings.cycles)
        yield from self._features_of(self.sampled(self.site.candidates(following), following))

    def _features_of(self, cases: SiteImages) -> Iterator[None]:
        for start in range(0, len(cases.ids), CASES_AHEAD):
            self.inputs(cases.take(np.arange(start, min(start + CASES_AHEAD, len(cases.ids)))))
            yield

    def inputs(self, images: SiteImages) -> SiteInputs:
        """The same cases as the network takes them: for a head, their features."""
        if (encoder := self.model.encoder) is None:
            return images.with_inputs(images.source.images(), images.rows)
        self.need_encoder()
        site = self.site
        name = self.spec.encoder
        # A real site knows an image by its file, whose pixels depend on the decoder.
        if site.is_real and (decoder := self.settings.dataset.decoder) != FIRST_DECODER:
            name += f"-{decoder}"
        with site.caching():
            features = encoder.features(
                site.cache, name, images.ids, images.source, images.rows, self.precision, site.name
            )
        return images.with_inputs(features, np.arange(len(features)))

    def data(self, images: SiteImages) -> SiteData:
        self._unload()  # a large site has no room for two cycles' features
        self.parts.make_room(self._unload)
        return SiteData.on(self.device, self.inputs(images))

    def training_data(self, cycle: int) -> SiteData:
        """It stays on the device from round to round."""
        version = cycle, self.site.revision(cycle)
        if self._resident is None or self._resident[0] != version:
            self._resident = version, self.data(self.pinned(cycle))
            return_freed_memory()
        return self._resident[1]

    def aside(self) -> "LocalRun":
        """The same images and network, for training that the server has no part in."""
        other = copy(self)
        other.settings = self.settings.model_copy(update={"secure": False})
        other.spec = self.spec.model_copy(update={"settings": other.settings, "roster": ()})
        other.sample = by_seed(other.settings)
        other.store = self.store.aside()
        return other

    def finish(self) -> None:
        self.site.finish()
        self.store.clear()
        self._ahead = iter(())
        self._unload()

    def _unload(self) -> None:
        self._resident = None
