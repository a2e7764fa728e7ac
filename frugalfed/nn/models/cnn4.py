"""LoGo's network (Kim et al., 2023): four blocks of 64 channels."""

from torch import nn

from frugalfed.nn.models.convnet import ConvNet


def cnn4(channels: int, size: int, classes: int) -> nn.Module:
    model = ConvNet(channels, size, classes, widths=(64, 64, 64, 64))
    nn.init.zeros_(model.head.bias)
    return model


MODEL = cnn4
