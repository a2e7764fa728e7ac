"""Muon (Jordan et al., 2024) as the server's optimiser: every direction of a layer moves alike.

`torch.optim.Muon` takes only 2D tensors, and works in bfloat16, which most CPUs emulate.
"""

import math

import torch
from torch import Tensor

from frugalfed.core.arrays import Floats
from frugalfed.nn.network import Network
from frugalfed.protocol.weights import Weights

DAMPING = 1e-5  # of the squared norm: directions weaker than this are mostly noise
VECTOR_STEP = 1 / 3  # of biases and scales, per value
TINY = 1e-7  # about the rounding error of a float32 weight


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with every singular value that is not negligible near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    gram = (matrix @ matrix.T).double()
    values, vectors = torch.linalg.eigh(gram)
    scales = (values.clamp_min(0) + DAMPING * gram.trace() + TINY**2).rsqrt()
    result: Tensor = ((vectors * scales) @ vectors.T).float() @ matrix
    return result


def unit_step(direction: Tensor, orthogonal: bool) -> Tensor:
    """Scaled so that a matrix's rows have a root-mean-square length of 1."""
    if direction.ndim < 2:
        return VECTOR_STEP * direction / (direction.square().mean().sqrt() + TINY)
    matrix = orthogonalised(direction.flatten(1)) if orthogonal else direction
    return matrix.reshape(direction.shape) * math.sqrt(len(matrix)) / (float(matrix.norm()) + TINY)


def stepped(
    network: Network, start: Weights, direction: Floats, size: float, orthogonal: bool
) -> dict[str, Floats]:
    """Each trained tensor of `start`, after a step of that size."""
    before = network.layout.split(start)
    towards = network.layout.split(Weights(direction, start.integers))
    return {
        name: before[name] + size * unit_step(torch.from_numpy(towards[name]), orthogonal).numpy()
        for name, param in network.module.named_parameters(remove_duplicate=False)
        if param.requires_grad
    }
