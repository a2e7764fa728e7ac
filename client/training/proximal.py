"""FedProx's loss (Li et al., 2020): cross-entropy, plus `mu / 2 * |w - received|^2`."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from frugalfed.client.training.augment import Views
from frugalfed.client.training.local_round import LocalRound
from frugalfed.client.training.supervised import Supervised
from frugalfed.client.training.trainer import BatchLoss


class Proximal(Supervised):
    mu: NonNegativeFloat

    def loss(self, local: LocalRound, views: Views) -> BatchLoss:
        network, plain = local.network, super().loss(local, views)
        received = network.layout.split(local.received)
        pairs = [
            (param, torch.tensor(received[name], device=network.device))
            for name, param in network.module.named_parameters()
        ]

        def held_near(batch: Tensor) -> Tensor:
            drift = torch.stack([(param - start).square().sum() for param, start in pairs]).sum()
            return plain(batch) + self.mu / 2 * drift

        return held_near


OBJECTIVE = Proximal
