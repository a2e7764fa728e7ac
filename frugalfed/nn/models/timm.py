"""Any model of the timm library that ends in a linear layer."""

from pathlib import Path
from typing import Any

from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from frugalfed.core.errors import InputError, Refusal
from frugalfed.core.settings import Params


def resize_inside(model: nn.Module, size: int, input_size: int | None) -> None:
    if (side := input_size or size) != size:
        model.register_forward_pre_hook(
            lambda _, inputs: functional.interpolate(inputs[0], side, mode="bilinear")
        )


class Timm(Params):
    architecture: str
    input_size: PositiveInt | None = None  # images are enlarged to this inside the model

    def __call__(self, channels: int, size: int, classes: int) -> nn.Module:
        model = self._create(channels, size, classes)
        resize_inside(model, size, self.input_size)
        return model

    def pretrained(
        self, file: Path | None, channels: int, size: int, classes: int
    ) -> dict[str, Tensor]:
        """The tensors from that file, or else from the Hugging Face hub, with a new head."""
        overlay = None if file is None else {"file": str(file)}
        try:
            options = {"pretrained": True, "pretrained_cfg_overlay": overlay}
            return self._create(channels, size, classes, **options).state_dict()
        except InputError:
            raise
        except Exception as error:  # the hub, safetensors and torch each raise their own
            reason = str(error).strip().partition("\n")[0][:200] or type(error).__name__
            raise InputError(
                f"The weights of {self.architecture} could not be read from {file or 'the hub'} "
                f"({reason}). Fetch its model.safetensors from huggingface.co/timm, "
                "and set model.pretrained to that file."
            ) from None

    def _create(self, channels: int, size: int, classes: int, **options: Any) -> nn.Module:
        import timm  # slow to import

        name = self.architecture.removeprefix("timm/")
        try:
            # A prefix such as hf-hub: would have a site fetch whatever the server names.
            config = None if ":" in name else timm.get_pretrained_cfg(name)
        except RuntimeError:
            config = None
        if config is None:
            raise Refusal(f"timm has no model {name}. Set model.architecture to one that it lists.")
        if config.fixed_input_size:
            options["img_size"] = self.input_size or size
        return timm.create_model(name, num_classes=classes, in_chans=channels, **options)


MODEL = Timm
