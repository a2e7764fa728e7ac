"""A saved model as one ONNX graph, from a decoded picture to probabilities and a label."""

import json
import logging
import warnings
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from frugalfed.nn.familiar import distances
from frugalfed.nn.onnx_resize import resizing_graph
from frugalfed.nn.predict import Predictor

OPSET = 18  # the lowest that PyTorch's exporter writes
NO_LABEL = -1


class _Classifier(nn.Module):
    def __init__(self, model: Predictor) -> None:
        super().__init__()
        self.module = model.network.module
        self._model = model
        self._decision = model.decision

    def output_names(self) -> list[str]:
        """`label` is there wherever the answer may be other than the likeliest class."""
        decision = self._decision
        if self._model.saved.familiar is not None:
            return ["probabilities", "label", "unfamiliar"]
        shifted = decision.offsets or (decision.calibration and decision.calibration.offsets)
        return ["probabilities", "label"] if decision.point or shifted else ["probabilities"]

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        network = self._model.network
        features: list[Any] = []
        with network.head.register_forward_pre_hook(lambda _, inputs: features.extend(inputs)):
            raw = network.target.probabilities(network.logits(pixels))
        probs = network.target.calibrated(raw, self._decision.calibration)
        label = network.target.decide(raw, self._decision, self._model.classes)
        if (familiar := self._model.saved.familiar) is None:
            return (probs, label)[: len(self.output_names())]
        moments: Any = raw.new_tensor([familiar.mean, familiar.deviation])
        unfamiliar: Any = distances(features[-1], moments[0], moments[1]) > familiar.cut
        return probs, label.masked_fill(unfamiliar, NO_LABEL), unfamiliar


def to_onnx(model: Predictor) -> bytes:
    """Input `image`: uint8 RGB [N, H, W, 3] of any size. Outputs: see docs/predicting.md."""
    inputs = model.saved.blueprint.preprocessing
    classifier = _Classifier(model).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            classifier,
            (torch.zeros(2, inputs.channels, inputs.size, inputs.size),),
            input_names=["pixels"],
            output_names=classifier.output_names(),
            dynamic_shapes=({0: torch.export.Dim("N")},),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    exported = program.model_proto
    graph = exported.graph
    front = resizing_graph(inputs.size, inputs.channels)
    graph.CopyFrom(onnx.compose.merge_graphs(front, graph, [(front.output[0].name, "pixels")]))
    # The exporter's notes have this machine's paths, and take a newer IR version.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
    for tensor in graph.initializer:
        tensor.ClearField("metadata_props")
    exported.ir_version = onnx.helper.find_min_ir_version_for(exported.opset_import)
    notes = {key: json.dumps(value) for key, value in _notes(model).items()}
    onnx.helper.set_model_props(exported, notes)
    onnx.checker.check_model(exported)
    return bytes(exported.SerializeToString())


def _notes(model: Predictor) -> dict[str, Any]:
    saved = model.saved
    notes: dict[str, Any] = {
        "classes": model.classes,
        "model": saved.name,
        "model_sha256": saved.sha256,
    }
    notes |= model.decision.model_dump(exclude_defaults=True)
    if saved.origin is not None:
        notes["origin"] = str(saved.origin)
    if saved.guarantee is not None:
        notes["privacy"] = str(saved.guarantee)
    return notes
