"""The linear algebra of `ridge`: from the sites' sums to a solver, and back to a network's head.

A row is a case's standardised features and a 1. The system is the penalty plus the rows' weighted
products, [D + 1, D + 1].
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import torch
from scipy.linalg.lapack import dtpttr
from torch import Tensor
from torch.nn import functional

from frugalfed.core.seeds import stream
from frugalfed.protocol.sums import Schema, Term

VARIANCE_FLOOR = 1e-3  # of the median variance, so that a feature that hardly varies stays small
RANK_TOLERANCE = 1e-6
SKETCH_TOLERANCE = 1e-13  # a sketch is of raw features, whose mean dwarfs their differences
SPARE_COLUMNS = 16  # and a tenth more than there are labels, which keeps a sketch well conditioned
PROBES = 32  # random vectors, which give the total leverage to within a few percent

Solver = Callable[[Tensor], Tensor]  # [D + 1, K] -> the system's inverse times that


@dataclass(frozen=True)
class Standard:
    """The mean and scale that give all cases' features, labelled or not, a length near 1."""

    mean: Tensor
    scale: Tensor

    @classmethod
    def of(cls, sums: Mapping[str, Tensor]) -> Self:
        mean = sums["sum"] / sums["images"]
        variance = (sums["squares"] / sums["images"] - mean**2).clamp_min(0)
        floor = VARIANCE_FLOOR * variance.median() + 1e-8
        return cls(mean, (variance + floor).rsqrt() / math.sqrt(len(mean)))

    def rows(self, totals: Tensor, weights: Tensor) -> Tensor:
        """Weighted sums of rows, from those of raw features: [K, D] and [K] -> [K, D + 1]."""
        weights = weights[:, None]
        return torch.cat([(totals - weights * self.mean) * self.scale, weights], dim=1)

    def on_raw_features(self, head: Tensor) -> tuple[Tensor, Tensor]:
        """[D + 1, C] -> a linear layer's weight [C, D] and bias [C]."""
        weight = head[:-1].T * self.scale
        return weight, head[-1] - weight @ self.mean

    def on_rows(self, weight: Tensor, bias: Tensor) -> Tensor:
        """Undoes `on_raw_features`."""
        return torch.cat([(weight / self.scale).T, (bias + weight @ self.mean)[None]])


def sketch_columns(labels: int, width: int) -> int | None:
    """How many columns hold all of so many labels' products. None if the triangle is smaller."""
    columns = labels + labels // 10 + SPARE_COLUMNS
    return columns if 2 * columns < width else None


def sketch_signs(seed: int, width: int, columns: int) -> Tensor:
    """[D + 1, K]: what the products are multiplied by. The server and the sites draw the same."""
    return torch.from_numpy(stream(seed, "sketch").integers(2, size=(width + 1, columns)) * 2.0 - 1)


def product_terms(width: int, columns: int | None) -> Schema:
    if columns is None:
        return {"products": Term(shape=(width * (width + 1) // 2,))}
    return {"sketch": Term(shape=(width + 1, columns))}


def low_rank_factor(
    products: Tensor, directions: Tensor, tolerance: float = RANK_TOLERANCE
) -> Tensor:
    """F with F F' near S, given only `products` = S `directions` (Nyström). [D, K] -> [D, <=K].

    It is exact if S has a rank of K or less.
    """
    values, vectors = torch.linalg.eigh(directions.T @ products)
    kept = values > tolerance * values[-1].clamp_min(1)
    factor: Tensor = products @ (vectors[:, kept] / values[kept].sqrt())
    return factor


def with_rows(solve: Solver, rows: Tensor) -> Solver:
    """Of the system with the products of these rows [K, D + 1] added (Woodbury)."""
    moved = solve(rows.T)
    inner = torch.linalg.cholesky(torch.eye(len(rows)) + rows @ moved)

    def solved(targets: Tensor) -> Tensor:
        plain = solve(targets)
        return plain - moved @ torch.cholesky_solve(rows @ plain, inner)

    return solved


def solver_of(
    sums: Mapping[str, Tensor], total: Tensor, weight: Tensor, penalty: float, seed: int
) -> Solver:
    """`total` [D] and `weight` are the weighted sum of the labelled features, and of their 1s."""
    standard = Standard.of(sums)
    width = len(total)
    if "sketch" in sums:
        signs = sketch_signs(seed, width, sums["sketch"].shape[1])
        raw = low_rank_factor(sums["sketch"], signs, SKETCH_TOLERANCE).T
        return with_rows(lambda targets: targets / penalty, standard.rows(raw[:, :-1], raw[:, -1]))
    mean, scale = standard.mean, standard.scale
    lower = torch.from_numpy(dtpttr(width, sums["products"].numpy(), uplo="L")[0])
    offset = total - weight * mean
    lower.addmm_(torch.stack([total, mean], dim=1), torch.stack([mean, offset]), alpha=-1)
    system = lower.new_zeros(width + 1, width + 1).T  # LAPACK's order; it reads the lower half
    system[:-1, :-1] = lower.mul_(scale).mul_(scale[:, None])
    system[-1] = standard.rows(total[None], weight[None])[0]
    system.diagonal().add_(penalty)
    factor = torch.linalg.cholesky(system)
    return lambda targets: torch.cholesky_solve(targets, factor)


def total_leverage(solve: Solver, width: int, penalty: float, seed: int) -> float:
    """The trace of I - penalty / system, estimated as by Hutchinson."""
    signs = torch.from_numpy(stream(seed, "probes").choice([-1.0, 1.0], (width + 1, PROBES)))
    return width + 1 - penalty * float((signs * solve(signs)).sum()) / PROBES


def without_bias(rows: Tensor) -> Tensor:
    """[K, D] -> [K, D + 1], for differences between cases."""
    return functional.pad(rows, (0, 1))
