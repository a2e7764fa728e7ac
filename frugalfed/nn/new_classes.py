"""Carries a model over to a class list that has changed."""

import numpy as np

from frugalfed.core.arrays import NamedArrays
from frugalfed.nn.blueprint import SavedModel
from frugalfed.nn.network import Network


def tensors_for(network: Network, saved: SavedModel) -> NamedArrays:
    """The saved tensors, with a row of the last layer for each of the network's classes.

    A class that stays keeps its row. A new one starts as the mean of the old rows, so the model
    tells the classes that stay apart as it did before.
    """
    old, new = saved.blueprint.classes, network.blueprint.classes
    layer = next(name for name, part in network.module.named_modules() if part is network.head)
    tensors = dict(saved.tensors)
    for name in (f"{layer}.{own}".lstrip(".") for own in network.head.state_dict()):
        if name in tensors:
            rows = dict(zip(old, tensors[name], strict=False))
            mean = tensors[name].mean(axis=0)
            tensors[name] = np.stack([rows.get(each, mean) for each in new])
    return tensors
