"""The one trainer: SGD on whatever loss it is given, on a CPU or a GPU."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.optim.sgd import sgd

from frugalfed.core.arrays import Floats
from frugalfed.core.settings import TrainSettings
from frugalfed.nn.image_set import Images
from frugalfed.nn.network import Network

BatchLoss = Callable[[Tensor], Tensor]  # positions of a batch's images -> the loss


def cross_entropy(network: Network, images: Images, labels: Tensor) -> BatchLoss:
    return lambda batch: network.target.loss(network.logits(images.batch(batch)), labels[batch])


def cut_into_batches(order: Tensor, size: int, equal: bool) -> list[Tensor]:
    """Batches of at most `size`. One of a single image is dropped: batch norm cannot use it."""
    batches = (
        order.tensor_split(max(1, math.ceil(len(order) / size))) if equal else order.split(size)
    )
    return [batch for batch in batches if len(batch) > 1]


class Trainer:
    def __init__(
        self,
        network: Network,
        settings: TrainSettings,
        lr: Callable[[int], float],
        momentum: Floats | None = None,
    ) -> None:
        """`lr` maps the number of steps taken to the rate; `momentum` goes on from earlier."""
        self._network, self._settings, self._lr = network, settings, lr
        self._params = [param for param in network.module.parameters() if param.requires_grad]
        self._buffers = [torch.zeros_like(param) for param in self._params]
        if momentum is not None:
            parts = torch.from_numpy(momentum).split([param.numel() for param in self._params])
            for buffer, part in zip(self._buffers, parts, strict=True):
                buffer.copy_(part.view(buffer.shape))
        self.steps = 0
        self.loss_sum = torch.zeros((), device=network.device)

    def epoch(
        self,
        count: int,
        loss: BatchLoss,
        rng: np.random.Generator,
        after_step: Callable[[], None] = lambda: None,
        batches_per_step: int = 1,
    ) -> None:
        """One pass over `count` images in random order."""
        self._network.module.train()
        order = torch.from_numpy(rng.permutation(count)).to(self._network.device)
        size = batches_per_step * self._settings.batch_size
        for batch in cut_into_batches(order, size, self._settings.equal_batches):
            self._step(loss(batch))
            after_step()

    def momentum(self) -> Floats:
        return torch.cat([buffer.reshape(-1) for buffer in self._buffers]).cpu().numpy()

    def _step(self, loss: Tensor) -> None:
        loss.backward()
        settings = self._settings
        with torch.no_grad():
            if settings.clip_norm is not None:
                torch.nn.utils.clip_grad_norm_(self._params, settings.clip_norm, foreach=True)
            used = [
                (param, param.grad, buffer)
                for param, buffer in zip(self._params, self._buffers, strict=True)
                if param.grad is not None
            ]
            sgd(
                [param for param, _, _ in used],
                [grad for _, grad, _ in used],
                [buffer if settings.momentum else None for _, _, buffer in used],
                fused=True,
                lr=self._lr(self.steps),
                momentum=settings.momentum,
                weight_decay=settings.weight_decay,
                dampening=0,
                nesterov=False,
                maximize=False,
            )
            self.loss_sum += loss
        for param in self._params:
            param.grad = None
        self.steps += 1
