"""torchvision's ResNet-18 with its standard stem, so that saved weights load there as they are."""

from torch import nn


def resnet18(channels: int, size: int, classes: int) -> nn.Module:
    import torchvision  # slow to import, and no other model needs it

    model = torchvision.models.resnet18(num_classes=classes)
    model.channels_last = True
    if channels == 1:
        model.register_forward_pre_hook(lambda _, inputs: inputs[0].expand(-1, 3, -1, -1))
    built: nn.Module = model
    return built


MODEL = resnet18
