"""Builds a run's model, from what the run has kept or else from what its settings name."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import InputError
from frugalfed.core.seeds import draw_seed, stream
from frugalfed.core.settings import Settings
from frugalfed.data.cases import PLAIN, Form
from frugalfed.data.frames import NEEDS_FROZEN
from frugalfed.nn.blueprint import Blueprint, SavedModel
from frugalfed.nn.device import CPU, seeded
from frugalfed.nn.model import START_FILE, Inherited, Model
from frugalfed.nn.models import hub
from frugalfed.nn.network import ModelFactory, Network
from frugalfed.protocol.weights import Weights
from frugalfed.targets.decision import Calibration

PRETRAINED_FILE = "pretrained.safetensors"  # the encoder of a run that knew no classes yet
# A run that has kept no start has its encoder in either of these.
WITH_THE_ENCODER = (PRETRAINED_FILE, "cycle-1.safetensors")


def build_model(
    settings: Settings,
    classes: tuple[str, ...],
    factory: ModelFactory | None = None,
    device: torch.device = CPU,
    kept: Path | None = None,
    form: Form = PLAIN,
) -> Model:
    """The run's model, checked, with the weights of `start_from` or `model.pretrained`.

    `kept` is the folder of models of a run that exists. What is there stands in for both.
    """
    if settings.start_from is not None and settings.model.options.get("adapter"):
        raise InputError("An adapter is trained anew in each run. Leave out start_from.")
    saved = _saved_start(settings, kept)
    if saved is not None and set(saved.blueprint.classes) == set(classes):
        classes = saved.blueprint.classes
    blueprint = Blueprint.of(settings, classes, form)
    if form.parts and not settings.model.frozen:
        raise InputError(NEEDS_FROZEN)
    if form.parts and settings.model.options.get("adapter"):
        raise InputError("An adapter reads one map per case, and these have parts. Leave it out.")
    whole = Network(blueprint, device, factory, scoring_batch=settings.scoring_batch)
    whole.check()
    if saved is None:
        start = _pretrained(whole, settings, kept)
    elif _has_other_head(saved, whole.blueprint):
        start = _under_new_head(_as_encoder(whole, saved), whole, _head_seed(settings))
    else:
        start = _carried_over(whole, saved)
    if start is None:
        if settings.model.frozen:
            raise InputError(
                "model.frozen=true needs a backbone that has learnt something. "
                "Add model=resnet18 model.pretrained=true, or start_from=RUN."
            )
        return Model(whole)
    if settings.model.frozen:
        whole.load(whole.weights_from(start.tensors))
    model = Model.of(whole, settings.model.frozen)
    if model.encoder is not None:
        model.encoder.check()
    weights = model.weights_of(start)
    inherited = _inherited(saved, weights) if saved and settings.model.frozen else None
    return replace(model, start=weights, source=start.source, inherited=inherited)


def _inherited(saved: SavedModel, head: Weights) -> Inherited | None:
    """A file of an earlier format does not say if it is frozen; `model=encoder` usually is."""
    is_old = saved.origin is None and saved.blueprint.model.name == "encoder"
    if not (saved.frozen.fitted if saved.frozen else is_old):
        return None
    calibration = saved.decision.calibration
    if calibration is None or calibration.images is not None:
        return Inherited(head, None)
    return Inherited(head, Calibration(temperature=calibration.temperature))


def encoder_of(
    settings: Settings, factory: ModelFactory | None = None, kept: Path | None = None
) -> str:
    """The name of the run's encoder, or "". Sites approve it before they name their classes."""
    if not settings.model.frozen:
        return ""
    start = _saved_start(settings, kept)
    form = PLAIN if start is None else start.blueprint.form  # the sites have not told theirs yet
    model = build_model(settings, ("any", "other"), factory, kept=kept, form=form)
    assert model.encoder is not None
    if kept is not None and settings.start_from is None:
        model.keep_start(kept, PRETRAINED_FILE)
    return model.encoder.name


def _saved_start(settings: Settings, kept: Path | None) -> SavedModel | None:
    if kept is not None and (kept / START_FILE).exists():
        return SavedModel.read(kept / START_FILE)
    return None if settings.start_from is None else SavedModel.read(Path(settings.start_from))


def _carried_over(network: Network, saved: SavedModel) -> SavedModel:
    """The saved model, with a row of the last layer for each of the network's classes.

    A class that stays keeps its row. A new one starts as the mean of the old rows, so the model
    tells the classes that stay apart as it did before.
    """
    theirs = saved.blueprint
    classes = network.blueprint.classes
    tensors = dict(saved.tensors)
    own = network.head_names
    for name in tensors.keys() & {own[each] for each in own.keys() & {"weight", "bias"}}:
        rows = dict(zip(theirs.classes, tensors[name], strict=False))
        mean = tensors[name].mean(axis=0)
        tensors[name] = np.stack([rows.get(each, mean) for each in classes])
    may_differ = {"classes": classes, "cases": network.blueprint.cases}
    is_alike = theirs.model_copy(update=may_differ) == network.blueprint
    if not is_alike or _shapes(tensors) != _shapes(network.tensors_of(network.layout.empty())):
        raise InputError(
            f"start_from holds another model: {theirs.model}, {theirs.preprocessing}. "
            "Use the same model and dataset settings."
        )
    return SavedModel(network.blueprint, tensors, source=saved.source)


def _has_other_head(saved: SavedModel, blueprint: Blueprint) -> bool:
    return (saved.blueprint.target, saved.blueprint.parts) != (blueprint.target, blueprint.parts)


def _as_encoder(network: Network, saved: SavedModel) -> SavedModel:
    """A model for another kind of label, or for other parts, lends all but its last layer."""
    if saved.frozen is not None:
        raise InputError(
            "start_from has learnt only a head, and that is for another kind of label or for other "
            "parts, so nothing of it can be kept. Leave it out."
        )
    ours = network.tensors_of(network.weights())
    head = {name: ours[name] for name in network.head_names.values()}
    fitted = {key: getattr(network.blueprint, key) for key in ("classes", "target", "parts")}
    blueprint = saved.blueprint.model_copy(update=fitted)
    return _carried_over(network, SavedModel(blueprint, saved.tensors | head, source=saved.source))


def _head_seed(settings: Settings) -> int:
    return draw_seed(stream(settings.seed, "head"))


def _shapes(tensors: NamedArrays) -> dict[str, tuple[int, ...]]:
    return {name: each.shape for name, each in tensors.items()}


def _pretrained(network: Network, settings: Settings, kept: Path | None) -> SavedModel | None:
    """The published weights under a new head. Sites get them from the server."""
    if not (wanted := settings.model.pretrained):
        return None
    if (load := getattr(network.factory, "pretrained", None)) is None:
        raise InputError(
            f"model={settings.model.name} has no pretrained weights. Use resnet18 or timm."
        )
    head_seed = _head_seed(settings)
    for name in WITH_THE_ENCODER:
        if settings.model.frozen and kept is not None and (kept / name).exists():
            return _under_new_head(SavedModel.read(kept / name), network, head_seed)
    file = None if wanted is True else Path(wanted)
    if file is not None and not file.exists():
        raise InputError(f"model.pretrained={file} is not a file. Give one, or true.")
    inputs = settings.dataset
    with seeded(head_seed):
        tensors = load(file, inputs.channels, inputs.size, len(network.blueprint.classes))
    if network.blueprint.parts:  # its last layer is not as wide as a frame's
        name = network.head_names["weight"]
        tensors[name] = tensors[name].new_zeros(network.head.weight.shape)
    weights = network.layout.from_whole({name: each.numpy() for name, each in tensors.items()})
    source = hub.source_of(network.blueprint.model) if file is None else None
    return SavedModel(network.blueprint, network.tensors_of(weights), source=source)


def _under_new_head(trained: SavedModel, network: Network, seed: int) -> SavedModel:
    """That model's encoder, under the head that a network with this seed starts with."""
    fresh = network.fresh(seed)
    tensors = fresh.tensors_of(fresh.weights())
    head = {name: tensors[name] for name in network.head_names.values()}
    return SavedModel(network.blueprint, trained.tensors | head, source=trained.source)
