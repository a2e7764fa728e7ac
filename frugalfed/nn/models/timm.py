"""Any model of the timm library that ends in a linear layer."""

import logging
import sys
from pathlib import Path
from typing import Any

from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from frugalfed.core.errors import Refusal
from frugalfed.core.settings import Params
from frugalfed.nn.models.published import Inputs, reading, require_whole

RESNET18 = "resnet18.a1_in1k"  # the weights of `model=resnet18`
MOCO_BACKBONES = ("encoder_q.", "base_encoder.")  # in its versions 1 and 2, and in 3


def resize_inside(model: nn.Module, size: int, input_size: int | None) -> None:
    if (side := input_size or size) != size:
        model.register_forward_pre_hook(
            lambda _, inputs: functional.interpolate(inputs[0], side, mode="bilinear")
        )


class Timm(Params):
    architecture: str
    input_size: PositiveInt | None = None  # images are enlarged to this inside the model

    def __call__(self, channels: int, size: int, classes: int) -> nn.Module:
        model = create(self.architecture, channels, self.input_size or size, classes)
        resize_inside(model, size, self.input_size)
        return model

    def inputs(self) -> Inputs:
        """What the published weights were trained on."""
        return Inputs.of_timm(known(self.architecture).to_dict())

    def pretrained(
        self, file: Path | None, channels: int, size: int, classes: int
    ) -> dict[str, Tensor]:
        """The tensors from that file, or else from the Hugging Face hub, with a new head."""
        model = self(channels, size, classes)
        load(model, self.architecture, file, channels)
        return model.state_dict()


def listed(architecture: str) -> Any:
    """timm's record of the weights of that name, or None."""
    import timm  # slow to import

    try:
        # A prefix such as hf-hub: would have a site fetch whatever the server names.
        name = architecture.removeprefix("timm/")
        return None if ":" in name else timm.get_pretrained_cfg(name)
    except RuntimeError:
        return None


def known(architecture: str) -> Any:
    if (record := listed(architecture)) is None:
        raise Refusal(
            f"timm has no model {architecture.removeprefix('timm/')}. Set model.architecture to "
            "one that it lists, or use model=encoder for another from the hub."
        )
    return record


def create(architecture: str, channels: int, side: int, classes: int, **options: Any) -> nn.Module:
    import timm

    if known(architecture).fixed_input_size:
        options["img_size"] = side
    name = architecture.removeprefix("timm/")
    return timm.create_model(name, num_classes=classes, in_chans=channels, **options)


def load(model: Any, name: str, file: Path | None, channels: int) -> None:
    """Fill all but the classifier from that file, or else from the hub, or refuse."""
    from timm.models import load_pretrained

    record = dict(model.pretrained_cfg)
    if file is not None:
        record |= {"file": str(file), "custom_load": file.suffix == ".npz"}
    elif listed(name) is None:
        record |= {"source": "hf-hub", "hf_hub_id": name, "custom_load": False}
    # timm only logs what it left out. Each family's filter renames and resizes tensors.
    outcomes: list[Any] = []
    own_filter = getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None)

    def adapt(tensors: dict[str, Tensor], network: nn.Module) -> Any:
        tensors = _backbone_of(tensors)
        return tensors if own_filter is None else own_filter(tensors, network)

    logging.getLogger("timm").setLevel(logging.ERROR)
    with (
        reading(name, file),
        model.register_load_state_dict_post_hook(lambda _, keys: outcomes.append(keys)),
    ):
        load_pretrained(model, record, model.num_classes, channels, adapt, strict=False)
    heads = record.get("classifier") or ()
    heads = (heads,) if isinstance(heads, str) else heads
    for keys in outcomes:
        require_whole(name, file, keys.missing_keys, keys.unexpected_keys, heads)


def _backbone_of(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """A checkpoint of MoCo has two copies of the network, and the parts that trained them."""
    for prefix in MOCO_BACKBONES:
        if names := [name for name in tensors if name.startswith(prefix)]:
            return {name.removeprefix(prefix): tensors[name] for name in names}
    return tensors


MODEL = Timm
