"""A run's model: a frozen stem, if it has one, and the part that trains."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import torch

from frugalfed.nn.blueprint import Frozen, SavedModel, encoder_file
from frugalfed.nn.description import Description
from frugalfed.nn.device import CPU
from frugalfed.nn.encoder import Encoder, Head
from frugalfed.nn.network import ModelFactory, Network
from frugalfed.protocol.weights import Weights
from frugalfed.targets.decision import Calibration, Decision

START_FILE = "start.safetensors"  # in a run's models/


@dataclass(frozen=True)
class Inherited:
    """The head of `start_from`, where that was fitted to the same frozen features."""

    weights: Weights
    calibration: Calibration | None  # its temperature from training


@dataclass(frozen=True)
class Model:
    """Methods, objectives and queries see only `network`, and all `Weights` are that part's."""

    network: Network  # takes the encoder's features, or else images
    encoder: Encoder | None = None
    start: Weights | None = None  # what training starts from, unless that is a random draw
    source: str | None = None  # of pretrained weights from the hub: OWNER/NAME@REVISION
    inherited: Inherited | None = None

    @classmethod
    def of(cls, whole: Network, frozen: bool) -> Self:
        """Divide a network. Of a frozen one, only the last layer trains."""
        if not frozen:
            return cls(whole)
        encoder = Encoder(whole)
        return cls(Head(encoder), encoder)

    @classmethod
    def restored(
        cls,
        saved: SavedModel,
        frozen: bool,
        device: torch.device = CPU,
        factory: ModelFactory | None = None,
    ) -> Self:
        """With the saved weights in both parts."""
        model = cls.of(Network.restored(saved, device, factory), frozen)
        model.network.load(model.weights_of(saved))
        return model

    def saved(self, weights: Weights, description: Description | None = None) -> SavedModel:
        """The whole model, with those weights in the part that trains."""
        saved = self._trained_part(weights, description)
        if self.encoder is None:
            return saved
        return replace(saved, tensors=self.encoder.tensors() | saved.tensors)

    def saved_for(self, models: Path, weights: Weights, description: Description) -> SavedModel:
        """Only to `keep` in that folder: it lacks an encoder that is there, which saves a copy."""
        if self.encoder is not None and encoder_file(models, self.encoder.name).exists():
            return self._trained_part(weights, description)
        return self.saved(weights, description)

    def _trained_part(self, weights: Weights, description: Description | None) -> SavedModel:
        tensors = self.network.tensors_of(weights)
        frozen = None
        if self.encoder is not None:
            names = self.encoder.whole.head_names
            tensors = {names[own]: each for own, each in tensors.items()}
            frozen = Frozen(encoder=self.encoder.name, head=tuple(tensors))
        parts = dict(description or Description())
        blueprint = self.network.blueprint
        return SavedModel(blueprint, tensors, **parts, frozen=frozen, source=self.source)

    def weights_of(self, saved: SavedModel) -> Weights:
        """Undoes `saved`."""
        if self.encoder is None:
            return self.network.weights_from(saved.tensors)
        names = self.encoder.whole.head_names
        return self.network.weights_from({own: saved.tensors[name] for own, name in names.items()})

    def keep_start(self, models: Path, name: str = START_FILE) -> None:
        """Keep all that came from outside the run, so that `build_model` needs none of it again."""
        if self.start is None or (models / name).exists():
            return
        saved = self.saved(self.start)
        if self.inherited is not None:
            saved = replace(saved, decision=Decision(calibration=self.inherited.calibration))
        elif saved.frozen is not None:
            saved = replace(saved, frozen=saved.frozen.model_copy(update={"fitted": False}))
        saved.keep(models / name)
