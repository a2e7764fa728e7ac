"""The two fixed sets of names for the tensors of an encoder from transformers.

Files hold the published names, which outlast that library's versions. Hashes take the tensors
in the order of their short names, which are also what model formats 1 and 2 hold.
"""

import numpy as np

from frugalfed.core.arrays import NamedArrays

# Pairs of a part of a published name, and what the short name has in its place.
_ATTENTION = (
    ("attention.attention.query", "attention.q_proj"),
    ("attention.attention.key", "attention.k_proj"),
    ("attention.attention.value", "attention.v_proj"),
    ("attention.output.dense", "attention.o_proj"),
)
_MLP = (("intermediate.dense", "mlp.fc1"), ("output.dense", "mlp.fc2"))
_VIT = (("network.encoder.layer.", "network.layers."), *_ATTENTION, *_MLP)
_DINOV2 = (*_ATTENTION, ("mlp.weights_out", "mlp.down_proj"))
_BIAS_TABLE = "relative_position_bias_table"
_SWIN = (
    *((old.replace("attention.attention", "attention.self"), new) for old, new in _ATTENTION),
    (f"attention.self.{_BIAS_TABLE}", f"attention.relative_position_bias.{_BIAS_TABLE}"),
    *_MLP,
)
_RENAMED: dict[str | None, tuple[tuple[str, str], ...]] = {
    "deit": _VIT,
    "dinov2": _DINOV2,
    "dinov2_with_registers": _DINOV2,
    "dinov3_vit": (("network.layer.", "network.model.layer."),),
    "swin": _SWIN,
    "vit": _VIT,
}
# The largest DINOv2 publishes as one tensor what has two short names.
_JOINED, _GATE, _UP = "mlp.weights_in", "mlp.gate_proj", "mlp.up_proj"


def with_short_names(tensors: NamedArrays, model_type: str | None) -> NamedArrays:
    pairs = _RENAMED.get(model_type, ())
    short: NamedArrays = {}
    for name, tensor in tensors.items():
        for published, brief in pairs:
            name = name.replace(published, brief)
        if pairs is _DINOV2 and _JOINED in name:
            gate, up = np.split(tensor, 2)
            short[name.replace(_JOINED, _GATE)] = gate
            short[name.replace(_JOINED, _UP)] = up
        else:
            short[name] = tensor
    return short


def with_published_names(tensors: NamedArrays, model_type: str | None) -> NamedArrays:
    """Undoes `with_short_names`."""
    pairs = _RENAMED.get(model_type, ())
    found: NamedArrays = {}
    for name, tensor in tensors.items():
        if pairs is _DINOV2 and _UP in name:
            continue
        if pairs is _DINOV2 and _GATE in name:
            tensor = np.concatenate([tensor, tensors[name.replace(_GATE, _UP)]])
            name = name.replace(_GATE, _JOINED)
        for published, brief in reversed(pairs):
            name = name.replace(brief, published)
        found[name] = tensor
    return found
