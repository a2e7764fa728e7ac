"""FixMatch's strong augmentation: RandAugment, then a grey square."""

import torch
from torch import Tensor

IMAGES_PER_DRAW = 8  # torchvision gives a batch one pair of operations, so batches are cut up
MAGNITUDES, GREY = 31, 127


def strengthened(pixels: Tensor) -> Tensor:
    """[B, C, H, W] in 0..255. It draws from torch's generator, which each task seeds."""
    from torchvision.transforms import v2  # slow to import

    parts = pixels.to(torch.uint8).split(IMAGES_PER_DRAW)
    magnitudes = torch.randint(MAGNITUDES, [len(parts)]).tolist()
    changed = [v2.RandAugment(2, m)(part) for m, part in zip(magnitudes, parts, strict=True)]
    count, _, size, _ = pixels.shape
    sides = torch.randint(size // 2 + 1, (count, 1, 1), device=pixels.device)
    corners = torch.randint(size, (count, 2, 1), device=pixels.device) - sides // 2
    steps = torch.arange(size, device=pixels.device)
    rows, columns = ((steps >= corners) & (steps < corners + sides)).unbind(1)
    return torch.cat(changed).masked_fill(rows[:, None, :, None] & columns[:, None, None], GREY)
