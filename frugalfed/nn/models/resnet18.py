"""torchvision's ResNet-18 with its standard stem, so that saved weights load there as they are."""

import math
from pathlib import Path

from pydantic import PositiveInt
from torch import Tensor, nn

from frugalfed.core.settings import Params
from frugalfed.nn.models.published import IMAGENET, Inputs
from frugalfed.nn.models.shortcuts import DenseConv, PointConv
from frugalfed.nn.models.timm import RESNET18, Timm, resize_inside


class ResNet18(Params):
    input_size: PositiveInt | None = None  # images are enlarged to this inside the model

    def __call__(self, channels: int, size: int, classes: int) -> nn.Module:
        import torchvision  # slow to import, and no other model needs it

        model = torchvision.models.resnet18(num_classes=classes)
        model.channels_last = True
        model.relu, model.maxpool = model.maxpool, model.relu  # the same function, on fewer values
        side = math.ceil((self.input_size or size) / 4)  # after the stem
        for block in (*model.layer1, *model.layer2, *model.layer3, *model.layer4):
            block.conv1 = _for_maps_of(side, block.conv1)
            side = math.ceil(side / block.stride)
            block.conv2 = _for_maps_of(side, block.conv2)
        resize_inside(model, size, self.input_size)
        if channels == 1:
            model.register_forward_pre_hook(lambda _, inputs: inputs[0].expand(-1, 3, -1, -1))
        built: nn.Module = model
        return built

    def inputs(self) -> Inputs:
        return IMAGENET

    def pretrained(
        self, file: Path | None, channels: int, size: int, classes: int
    ) -> dict[str, Tensor]:
        """timm's tensors have torchvision's names."""
        return Timm(architecture=RESNET18).pretrained(file, 3, size, classes)


def _for_maps_of(side: int, conv: nn.Conv2d) -> nn.Module:
    if side <= conv.stride[0]:
        return PointConv(conv, side)
    return DenseConv(conv) if side == 2 else conv


MODEL = ResNet18
