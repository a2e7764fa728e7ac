"""A saved model as one ONNX graph, from decoded pictures to probabilities and a label."""

import json
import logging
import warnings
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from frugalfed.core.errors import InputError
from frugalfed.nn.case_reader import SINGLE_IMAGES, USE_MEDICAL
from frugalfed.nn.familiar import distances
from frugalfed.nn.onnx_resize import resizing_graph
from frugalfed.nn.pooling import case_logits
from frugalfed.nn.predict import Predictor

OPSET = 18  # the lowest that PyTorch's exporter writes
NO_LABEL = -1


class _Classifier(nn.Module):
    def __init__(self, model: Predictor, per_case: bool) -> None:
        super().__init__()
        self.module = model.network.module
        self._model = model
        self._per_case = per_case
        self._decision = model.decision

    def output_names(self) -> list[str]:
        """`label` is there wherever the answer may be other than the likeliest class."""
        decision = self._decision
        if self._model.saved.familiar is not None:
            return ["probabilities", "label", "unfamiliar"]
        shifted = decision.offsets or (decision.calibration and decision.calibration.offsets)
        if decision.point or shifted or self._model.saved.blueprint.form.findings:
            return ["probabilities", "label"]
        return ["probabilities"]

    def forward(self, pixels: Tensor, part: Tensor | None = None) -> tuple[Tensor, ...]:
        target = self._model.network.target
        logits, features = self._logits_and_features(pixels, part)
        raw = target.probabilities(logits)
        probs = target.calibrated(raw, self._decision.calibration)
        label = target.decide(raw, self._decision, self._model.classes)
        if (familiar := self._model.saved.familiar) is None:
            return (probs, label)[: len(self.output_names())]
        moments: Any = raw.new_tensor([familiar.mean, familiar.deviation])
        unfamiliar: Any = distances(features, moments[0], moments[1]) > familiar.cut
        withheld = unfamiliar if label.ndim == 1 else unfamiliar[:, None]
        return probs, label.masked_fill(withheld, NO_LABEL), unfamiliar

    def _logits_and_features(self, pixels: Tensor, part: Tensor | None) -> tuple[Tensor, Any]:
        network = self._model.network
        entering: list[Tensor] = []
        with network.head.register_forward_pre_hook(lambda _, inputs: entering.extend(inputs)):
            logits = network.logits(pixels)
        frames = entering[-1]
        if not self._per_case:
            return logits, frames
        unnamed = len(network.pooling.parts)
        if part is None:
            part = torch.full_like(frames[:, 0], unnamed, dtype=torch.int64)
        places = torch.where((part < 0) | (part > unnamed), unnamed, part)
        features = network.pooling(frames, places)[None]
        return case_logits(network.head, features), features


def to_onnx(model: Predictor, per_case: bool = False) -> bytes:
    """Input `image`: uint8 RGB [N, H, W, 3] of any size. Outputs: see docs/predicting.md.

    `per_case`, the images are the frames of one case. If the model has parts, the input `part`
    has each frame's position among them.
    """
    parts = model.reader.parts
    if per_case and not model.reader.pools:
        raise InputError(f"--per case: {SINGLE_IMAGES}. {USE_MEDICAL}")
    if parts and not per_case:
        raise InputError(f"This model compares the parts {', '.join(parts)}. Use --per case.")
    inputs = model.saved.blueprint.preprocessing
    examples = {"pixels": torch.zeros(2, inputs.channels, inputs.size, inputs.size)}
    if parts:
        examples["part"] = torch.zeros(2, dtype=torch.int64)
    count = torch.export.Dim("N")
    classifier = _Classifier(model, per_case).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            classifier,
            tuple(examples.values()),
            input_names=list(examples),
            output_names=classifier.output_names(),
            dynamic_shapes=tuple({0: count} for _ in examples),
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
    if saved.blueprint.form.findings:
        notes["thresholds"] = model.decision.thresholds(model.classes)
    if saved.blueprint.parts:
        notes["parts"] = saved.blueprint.parts
    if saved.origin is not None:
        notes["origin"] = str(saved.origin)
    if saved.guarantee is not None:
        notes["privacy"] = str(saved.guarantee)
    return notes
