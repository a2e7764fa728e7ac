"""Three blocks of 16, 32 and 64 channels: small enough for experiments on one core."""

from torch import nn

from frugalfed.nn.models.convnet import ConvNet


def cnn3(channels: int, size: int, classes: int) -> nn.Module:
    return ConvNet(channels, size, classes, widths=(16, 32, 64))


MODEL = cnn3
