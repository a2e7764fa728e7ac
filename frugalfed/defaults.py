"""Settings that are left open take their values from the weights, or from the label sheet."""

from pathlib import Path
from statistics import fmean
from typing import Any

from frugalfed.core.errors import InputError
from frugalfed.core.registry import CUSTOM, MODELS
from frugalfed.core.settings import DatasetSettings, ModelSettings, Settings, validated
from frugalfed.nn.models.published import Inputs

USUAL_SIZE = 32
NEWEST_DECODER = 3
LEAST_FROZEN_SIZE = 96
USUAL_ENCODER, USUAL_BESIDE = "facebook/dinov2-small", "convnext_tiny.fb_in22k"

Values = dict[str, Any]


def completed(values: Values) -> Settings:
    """A stored run has every value, so none of this can change it."""
    dataset, model = values["dataset"], values["model"]
    usual = Inputs(USUAL_SIZE, dataset.pop("usual_mean"), dataset.pop("usual_std"))
    own = _of_saved_model(values)
    _settle_beside(model)
    own = own or _of_weights(model, dataset) or usual
    dataset["decoder"] = dataset["decoder"] or NEWEST_DECODER
    grey = dataset["channels"] == 1
    for key, value in vars(own).items():
        if dataset[key] is None:
            mixed = key != "size" and grey and own is not usual
            dataset[key] = [fmean(value)] if mixed else value
    if values["partition"]["name"] == "by_source" and dataset["labels"]:
        _count_sources(values["partition"], validated(DatasetSettings, dataset, "dataset"))
    settings = _enlarged_if_frozen(validated(Settings, values))
    if settings.dataset.labels and settings.superlink and not settings.sites:
        raise InputError("dataset.labels is for simulations. Leave out superlink.")
    if settings.dataset.labels and settings.sites:
        raise InputError("Sites bring their own labels. Leave out dataset.labels, or sites=[...].")
    if settings.compare_alone and not settings.sites:
        raise InputError(
            "compare_alone=true scores on real sites' hold-outs. Add sites=[...], or leave it out."
        )
    if settings.compare_alone and settings.is_private:
        raise InputError(
            "A private run sends no scores. Leave out compare_alone: each site can run "
            "`frugalfed compare` for itself."
        )
    return settings


def _of_saved_model(values: Values) -> Inputs | None:
    from frugalfed.nn.blueprint import SavedModel

    if values["start_from"] is None:
        return None
    try:
        saved = SavedModel.read(Path(values["start_from"])).blueprint
    except InputError:
        return None  # whoever starts the run says why
    values["dataset"]["decoder"] = values["dataset"]["decoder"] or saved.preprocessing.decoder
    model = values["model"]
    if model["name"] == saved.model.name == "encoder" and model["config"] is None:
        model |= {key: saved.model.options[key] for key in ("architecture", "config")}
        model["beside"] = saved.model.options.get("beside")
    return Inputs(saved.preprocessing.size, saved.preprocessing.mean, saved.preprocessing.std)


def _settle_beside(model: Values) -> None:
    """Whoever names an encoder, or a copy of its weights, gets that one alone."""
    if model.get("beside") == "auto":
        is_usual = (model["name"], model.get("architecture")) == ("encoder", USUAL_ENCODER)
        from_hub = model["pretrained"] is True and model.get("config") is None
        model["beside"] = USUAL_BESIDE if is_usual and from_hub else None
    for key in ("beside", "adapter"):
        if model.get(key) is None:  # so that a lone encoder has one name, and one cache
            model.pop(key, None)


def _of_weights(values: Values, dataset: Values) -> Inputs | None:
    model = validated(ModelSettings, values, "model")
    if model.name == CUSTOM or not (model.pretrained or model.name == "encoder"):
        return None
    factory = MODELS.build(model.name, model.options)
    if model.name != "encoder":
        left_open = None in (dataset["size"], dataset["mean"], dataset["std"])
        return factory.inputs() if left_open and hasattr(factory, "inputs") else None
    from frugalfed.nn.models import hub

    folder = hub.folder_of(Path(model.pretrained) if isinstance(model.pretrained, str) else None)
    config, inputs = hub.describe(factory.architecture, folder)
    values["config"] = factory.config or config
    if folder is not None:
        values["architecture"] = config.get("architecture") or config["model_type"]
    return inputs if model.pretrained else None


def _enlarged_if_frozen(settings: Settings) -> Settings:
    """ImageNet's features say little of a tiny image, and a frozen model cannot adapt to one."""
    model, tiny = settings.model, settings.dataset.size < LEAST_FROZEN_SIZE
    if not (model.frozen and model.pretrained and tiny) or model.options.get("input_size", True):
        return settings
    enlarged = model.model_copy(update={"input_size": LEAST_FROZEN_SIZE})
    return settings.model_copy(update={"model": enlarged})


def _count_sources(partition: Values, dataset: DatasetSettings) -> None:
    from frugalfed.data.catalogue import Catalogue

    if partition["imbalance"] != 1:
        raise InputError("partition=by_source keeps every image. Leave out partition.imbalance.")
    named = partition.get("sources") or Catalogue.of(dataset).source_names()
    sources = list(dict.fromkeys(named if isinstance(named, list | tuple) else [named]))
    partition |= {"sources": sources, "sites": len(sources)}
