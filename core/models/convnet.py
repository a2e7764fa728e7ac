"""The plain convolutional network behind `cnn3` and `cnn4`."""

from collections.abc import Sequence

from torch import Tensor, nn

from frugalfed.core.errors import Refusal


class ConvNet(nn.Module):
    """Blocks of 3x3 convolution, batch norm, ReLU and 2x2 max-pool, then a linear head."""

    channels_last = True

    def __init__(self, channels: int, size: int, classes: int, widths: Sequence[int]) -> None:
        super().__init__()
        shrink = 2 ** len(widths)
        if size < shrink:
            raise Refusal(f"This model needs {shrink} px or more. Set dataset.size={shrink}.")
        layers: list[nn.Module] = []
        for width in widths:
            # Pooling before ReLU is the same function, on a quarter of the values.
            layers += [
                nn.Conv2d(channels, width, 3, padding=1),
                nn.BatchNorm2d(width),
                nn.MaxPool2d(2),
                nn.ReLU(inplace=True),
            ]
            channels = width
        self.features = nn.Sequential(*layers, nn.Flatten())
        self.head = nn.Linear(channels * (size // shrink) ** 2, classes)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(images))
        return logits
