"""The terms that every round adds for the run's metrics, apart from those of its method."""

from typing import Any

from numpy.typing import ArrayLike

from frugalfed.core.arrays import NamedArrays
from frugalfed.protocol.sums import Schema, Term

STEPS, LOSS, AUDIT = "frugalfed/steps", "frugalfed/loss", "frugalfed/audit"
TERMS: Schema = {STEPS: Term.counts(), LOSS: Term(), AUDIT: Term.counts(2)}


def arrays_of(steps: int, loss_sum: float, audit: tuple[int, int] | None) -> dict[str, ArrayLike]:
    """A site's part. Only a virtual site can `audit`: its guesses, and how many are right."""
    return {STEPS: steps, LOSS: loss_sum, AUDIT: audit or (0, 0)}


def metrics_of(sums: NamedArrays) -> dict[str, Any]:
    steps = int(sums[STEPS])
    metrics: dict[str, Any] = {"steps": steps}
    if steps:
        metrics["loss"] = float(sums[LOSS]) / steps
    guesses, right = sums[AUDIT].tolist()
    if guesses:
        metrics |= {"pseudo_labels": guesses, "pseudo_precision": right / guesses}
    return metrics
