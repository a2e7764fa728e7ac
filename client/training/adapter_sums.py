"""`tuned` at a site: the moments of the adapter's inputs, or its gradient on some of the labels."""

import numpy as np
import torch

from frugalfed.client.training.local_round import LocalRound, Sums
from frugalfed.core.errors import Refusal
from frugalfed.core.settings import Params, Share
from frugalfed.nn.adapter import Adapted

CASES_AT_ONCE = 256


class AdapterSums(Params):
    share: Share | None  # each label's chance to be in the gradient; None asks for the moments

    def __call__(self, local: LocalRound) -> Sums:
        network, data = local.network, local.data
        head = network.head
        if not isinstance(head, Adapted):
            raise Refusal("The run's model has no adapter. Use experiment=medical_tuned.")
        network.load(local.received)
        adapter = head.adapter
        if self.share is None:
            moments = torch.zeros(3, len(adapter.mean), dtype=torch.float64)
            for batch in torch.arange(len(data.labelled)).split(CASES_AT_ONCE):
                cells = adapter.cells(data.labelled.batch(batch)[:, head.in_features :])
                moments += torch.stack([(cells**power).sum(dim=(0, 1)) for power in range(3)]).cpu()
            return Sums({"moments": moments.numpy()})

        drawn = torch.from_numpy(np.flatnonzero(local.rng.random(len(data.labels)) < self.share))
        # With the labels' mix added, the logits learn an even one (Menon et al., 2021).
        prior = torch.tensor(local.given["prior"], dtype=torch.float32, device=network.device)
        adapter.train()
        total = 0.0
        for batch in drawn.to(network.device).split(CASES_AT_ONCE):
            logits = adapter(data.labelled.batch(batch)[:, head.in_features :])
            loss = network.target.losses(logits + prior, data.labels[batch]).sum()
            loss.backward()
            total += float(loss.detach())
        sums = {
            name: np.zeros(each.shape) if each.grad is None else each.grad.cpu().numpy()
            for name, each in adapter.named_parameters()
        }
        return Sums(sums | {"drawn": np.array(len(drawn))}, len(drawn), total)


OBJECTIVE = AdapterSums
