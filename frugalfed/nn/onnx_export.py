"""A saved model as one ONNX graph, from a decoded picture to class probabilities."""

import json
import logging
import math
import warnings

import onnx
import torch
from torch import Tensor, nn

from frugalfed.data.images import THUMBNAIL_SIDE
from frugalfed.nn.decision import SMALLEST, Decision
from frugalfed.nn.network import Network

OPSET = 18  # the first whose Resize smooths as Pillow does


class _Classifier(nn.Module):
    def __init__(self, network: Network, decision: Decision) -> None:
        super().__init__()
        self.module, self._logits, self._decision = network.module, network.logits, decision
        name = decision.point and decision.point.name
        self._chosen = torch.tensor([each == name for each in network.blueprint.classes])
        self._offsets = torch.tensor(decision.calibration.offsets if decision.calibration else 0)

    def forward(self, pixels: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        logits, point = self._logits(pixels), self._decision.point
        if (calibration := self._decision.calibration) is not None:
            logs = logits.log_softmax(dim=1).clamp_min(math.log(SMALLEST))
            logits = logs / calibration.temperature + self._offsets
        probs = logits.softmax(dim=1)
        if point is None:
            return probs
        first_or_last = (probs >= point.threshold).float() * 3 - 1
        return probs, torch.where(self._chosen, first_or_last, probs).argmax(dim=1)


def to_onnx(network: Network, decision: Decision | None = None) -> bytes:
    """Input `image`: uint8 RGB [N, H, W, 3] of any size. Output `probabilities`: [N, classes].

    With an operating point, the output `label` has each answer's position among the classes.
    """
    decision = decision or Decision()
    inputs = network.blueprint.preprocessing
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Classifier(network, decision).eval(),
            (torch.zeros(2, inputs.channels, inputs.size, inputs.size),),
            input_names=["pixels"],
            output_names=["probabilities", "label"] if decision.point else ["probabilities"],
            dynamic_shapes=({0: torch.export.Dim("N")},),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    front = onnx.parser.parse_graph(_preprocessing(inputs.size, inputs.channels))
    model.graph.CopyFrom(onnx.compose.merge_graphs(front, model.graph, [("fit_out", "pixels")]))
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    notes = {"classes": network.blueprint.classes, **decision.model_dump(exclude_none=True)}
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in notes.items()})
    onnx.checker.check_model(model)
    return bytes(model.SerializeToString())


def _preprocessing(size: int, channels: int) -> str:
    """`images.model_input`, step by step: Pillow resizes across, then down, rounding each time."""
    cap = THUMBNAIL_SIDE if size <= THUMBNAIL_SIDE else 2**31
    steps = [(3, "fit_width"), (2, "fit_height"), (3, "fit_size"), (2, "fit_size")]
    resizes = "".join(
        f"""
        fit_r{step} = Resize<mode="linear", antialias=1, axes=[{axis}]>(fit_{step}, , , {side})
        fit_h{step} = Add(fit_r{step}, fit_half)
        fit_{step + 1} = Floor(fit_h{step})"""
        for step, (axis, side) in enumerate(steps)
    )
    grey = """
        fit_luma = Constant<value=float[1,3,1,1] {0.299, 0.587, 0.114}>()
        fit_grey = Conv(fit_4, fit_luma)
        fit_out = Round(fit_grey)"""
    return f"""
    fit (uint8[N,H,W,3] image) => (float[N,{channels},{size},{size}] fit_out) {{
        fit_half = Constant<value=float {{0.5}}>()
        fit_cap = Constant<value=int64[1] {{{cap}}}>()
        fit_size = Constant<value=int64[1] {{{size}}}>()
        fit_float = Cast<to=1>(image)
        fit_0 = Transpose<perm=[0,3,1,2]>(fit_float)
        fit_rows = Shape<start=1, end=2>(image)
        fit_columns = Shape<start=2, end=3>(image)
        fit_height = Min(fit_rows, fit_cap)
        fit_width = Min(fit_columns, fit_cap)
        {resizes}
        {grey if channels == 1 else "fit_out = Identity(fit_4)"}
    }}"""
