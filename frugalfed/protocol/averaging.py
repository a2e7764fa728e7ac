"""A weighted mean of models, as sums: each site sends its weight, and its change times that."""

import numpy as np

from frugalfed.core.arrays import NamedArrays
from frugalfed.protocol.sums import Extent, Schema, Term
from frugalfed.protocol.weights import Layout, Weights

# The means that a site can add its trained model to, named by the images that weight it.
ALL, LABELLED, POOL = "all", "labelled", "pool"
DESCENT = "descent"  # the mean of minus the gradients
EXTENTS: dict[str, Extent] = {
    ALL: "images",
    LABELLED: "labelled",
    POOL: "unlabelled",
    DESCENT: "share",
}


def terms(layout: Layout, mean: str = ALL) -> Schema:
    empty = layout.empty()
    extent = EXTENTS[mean]
    return {
        f"{mean}.change": Term(shape=empty.floats.shape, dtype="float32", change_times=extent),
        f"{mean}.counters": Term(shape=empty.integers.shape),
        f"{mean}.weight": Term(low=0, at_most=extent),
    }


def weighted(change: Weights, weight: float, mean: str = ALL) -> NamedArrays:
    """It overwrites `change`, to spare a copy of the model."""
    return {
        f"{mean}.change": np.multiply(change.floats, np.float32(weight), out=change.floats),
        f"{mean}.counters": change.integers * float(weight),
        f"{mean}.weight": np.array(float(weight)),
    }


def difference(model: Weights, received: Weights) -> Weights:
    return Weights(model.floats - received.floats, model.integers - received.integers)


def of_model(
    schema: Schema, model: Weights, received: Weights, images: int, labelled: int
) -> NamedArrays:
    """A site's part of each mean in the schema. `labelled` of its `images` had a true label."""
    arrays: NamedArrays = {}
    for mean, weight in ((ALL, images), (LABELLED, labelled), (POOL, images - labelled)):
        if f"{mean}.change" in schema:
            arrays |= weighted(difference(model, received), weight, mean)
    return arrays


def mean_model(previous: Weights, sums: NamedArrays, mean: str = ALL) -> Weights | None:
    """None if no site gave it any weight."""
    if not (weight := float(sums[f"{mean}.weight"])):
        return None
    floats = np.divide(sums[f"{mean}.change"], weight, dtype=np.float64)
    floats += previous.floats
    counters = np.rint(sums[f"{mean}.counters"] / weight).astype(np.int64)
    return Weights(floats.astype(np.float32), previous.integers + counters)
