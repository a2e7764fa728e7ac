"""A model on a device, with its preprocessing: building it, its flat weights, and inference."""

import hashlib
import json
import logging
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import Refusal
from frugalfed.core.registry import CUSTOM, MODELS
from frugalfed.data.frames import CaseFrames
from frugalfed.nn.adapter import input_width
from frugalfed.nn.blueprint import Blueprint, SavedModel
from frugalfed.nn.device import CPU, reuse_freed_memory, seeded
from frugalfed.nn.gpu import ran_out_of_memory, working_on
from frugalfed.nn.image_set import Images, ImageSet
from frugalfed.nn.models.shortcuts import PointConv
from frugalfed.nn.pooling import Block, CaseLayer, Pooling, case_logits
from frugalfed.protocol.weights import Layout, Slot, Weights
from frugalfed.targets.target import target_named

ModelFactory = Callable[[int, int, int], nn.Module]  # (channels, size, classes) -> a new model

# Weights arrive as read-only views of a message, and `load` only reads them.
warnings.filterwarnings("ignore", "The given NumPy array is not writable", module=__name__)

DIGEST_FORMAT = 1  # stored checkpoints hold the digest, so it stays as it is
# Pixels in a scoring batch. On a CPU it should fit the cache; on a GPU, `cnn4` takes about 1 GB.
CPU_PIXELS, GPU_PIXELS = 2**17, 2**21

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scores:
    probs: Tensor  # [N, C]
    features: Tensor  # [N, D]: what enters the head; D is 0 unless they were asked for


class Network:
    """Any module that maps images to logits through a last linear layer, its head."""

    def __init__(
        self,
        blueprint: Blueprint,
        device: torch.device = CPU,
        factory: ModelFactory | None = None,
        seed: int = 0,
        bf16: bool = False,
        compiled: bool = False,
        scoring_batch: int | None = None,
        blank: bool = False,
    ) -> None:
        """`bf16` and `compiled` apply to training alone; scoring is plain float32.

        A `blank` network is built sooner, and is of no use until all its weights are loaded.
        """
        reuse_freed_memory()
        self.blueprint = blueprint
        self.target = target_named(blueprint.target)
        self.device = device
        self._bf16 = bf16
        self.factory = factory or MODELS.build(blueprint.model.name, blueprint.model.options)
        inputs = blueprint.preprocessing
        build: ModelFactory = (
            getattr(self.factory, "blank", self.factory) if blank else self.factory
        )
        with seeded(seed):
            self.module = build(inputs.channels, inputs.size, len(blueprint.classes))
            self.head = _head_of(self.module, len(blueprint.classes))
            self.pooling = self._pooling()
            if self.pooling.parts[1:]:
                self._widen_head()
        # Faster, but it breaks models that call `view`, so a model has to ask for it.
        self._channels_last = getattr(self.module, "channels_last", False)
        layout = torch.channels_last if self._channels_last else torch.preserve_format
        with working_on(device):
            self.module.to(device, memory_format=layout)  # type: ignore[call-overload]
        self._train_forward = torch.compile(self.module) if compiled else self.module
        self._mean = torch.tensor(inputs.mean, device=device).view(1, -1, 1, 1) * 255
        self._std = torch.tensor(inputs.std, device=device).view(1, -1, 1, 1) * 255
        side = blueprint.model.options.get("input_size") or inputs.size
        pixels = CPU_PIXELS if device.type == "cpu" else GPU_PIXELS
        self.chosen_batch = scoring_batch
        self.scoring_batch = scoring_batch or max(1, pixels // side**2)
        margins = {
            f"{name}.weight": part.margins
            for name, part in self.module.named_modules()
            if isinstance(part, PointConv)
        }
        self.layout = Layout(
            tuple(
                Slot(name, tuple(tensor.shape), tensor.is_floating_point(), margins.get(name))
                for name, tensor in self.module.state_dict().items()
            )
        )
        scaling = inputs.model_dump(include={"size", "channels", "mean", "std"})
        contract = [DIGEST_FORMAT, astuple(self.layout), blueprint.classes, scaling]
        if blueprint.form.findings or blueprint.parts:
            contract += [blueprint.target, blueprint.parts]
        self.digest = hashlib.sha256(json.dumps(contract).encode()).hexdigest()[:16]

    def _pooling(self) -> Pooling:
        blocks = getattr(self.module, "feature_blocks", (Block(self.head.in_features, "summary"),))
        if extra := input_width(self.head) - self.head.in_features:
            blocks += (Block(extra, "cells"),)
        return Pooling(self.blueprint.parts, blocks)

    def _widen_head(self) -> None:
        wide = CaseLayer(self.pooling, self.head.out_features, self.head.bias is not None)
        self.module.set_submodule(self._head_path(), wide)
        self.head = wide

    def _head_path(self) -> str:
        return next(str(name) for name, part in self.module.named_modules() if part is self.head)

    @classmethod
    def restored(
        cls,
        saved: SavedModel,
        device: torch.device = CPU,
        factory: ModelFactory | None = None,
        trainable: bool = True,
    ) -> "Network":
        """One that need not be `trainable` shares the saved tensors' memory."""
        if saved.blueprint.model.name == CUSTOM and factory is None:
            raise Refusal(
                "This model was given from Python, so only Python can rebuild it. "
                "Use frugalfed.resume(RUN, model=...).load_model()."
            )
        network = cls(saved.blueprint, device, factory, blank=True)
        if trainable:
            network.load(network.weights_from(saved.tensors))
        else:
            network._borrow(saved.tensors)
        network.module.eval()
        return network

    def fresh(self, seed: int) -> "Network":
        """Another of the same kind, newly initialised."""
        batch = self.scoring_batch
        return Network(self.blueprint, self.device, self.factory, seed, self._bf16, False, batch)

    def weights(self) -> Weights:
        weights = self.layout.empty()
        arrays = self.layout.split(weights)
        for name, tensor in self.module.state_dict().items():
            torch.from_numpy(arrays[name]).copy_(tensor)
        return weights

    def load(self, weights: Weights) -> None:
        self.module.zero_grad()  # a task that failed may have left gradients
        arrays = self.layout.split(weights)
        for name, tensor in self.module.state_dict().items():
            tensor.copy_(torch.from_numpy(arrays[name]))

    def _borrow(self, tensors: NamedArrays) -> None:
        """Load a model file's tensors. Where it can, it uses their memory in place of a copy."""
        if any(slot.margins for slot in self.layout.slots):
            self.load(self.weights_from(tensors))
            return
        arrays = self._with_own_names(tensors)
        for name, own in self.module.state_dict(keep_vars=True).items():
            given = torch.from_numpy(arrays[name]).reshape(own.shape)
            if own.is_cpu and (own.dtype, own.stride()) == (given.dtype, given.stride()):
                own.data = given
            else:
                own.data.copy_(given)

    def tensors_of(self, weights: Weights) -> NamedArrays:
        """The weights as a model file has them."""
        tensors = self.layout.whole(weights)
        published = {}
        for name, own_names in self._published_names.items():
            parts = [tensors.pop(own) for own in own_names]
            published[name] = np.concatenate(parts) if len(parts) > 1 else parts[0]
        return tensors | published

    def weights_from(self, tensors: NamedArrays) -> Weights:
        """Undoes `tensors_of`."""
        return self.layout.from_whole(self._with_own_names(tensors))

    def _with_own_names(self, tensors: NamedArrays) -> NamedArrays:
        own = dict(tensors)
        for name, own_names in self._published_names.items():
            count = len(own_names)
            parts = np.split(tensors[name], count) if count > 1 else [tensors[name]]
            own.update(zip(own_names, parts, strict=True))
        return own

    @cached_property
    def _published_names(self) -> dict[str, list[str]]:
        """Of parts whose library renames tensors: each name in a file, and the module's for it."""
        return {
            f"{prefix}.{published}": [f"{prefix}.{own}" for own in own_names]
            for prefix, part in self.module.named_modules()
            if hasattr(part, "published_names")
            for published, own_names in cast(Any, part).published_names().items()
        }

    @cached_property
    def head_names(self) -> dict[str, str]:
        """For the head's `weight` and `bias`, their names in the whole module."""
        layer = self._head_path()
        return {own: f"{layer}.{own}".lstrip(".") for own in self.head.state_dict()}

    def inputs(self, batch: Tensor) -> Tensor:
        """What the module takes: pixels in 0..255, normalised."""
        inputs = (batch - self._mean).div_(self._std)
        if self._channels_last:
            # `contiguous` would leave one channel as it is, and every later map would follow it.
            inputs = inputs.clone(memory_format=torch.channels_last)
        return inputs

    def logits(self, batch: Tensor) -> Tensor:
        """[B, classes], from images [B, C, H, W] in 0..255, or from features [B, D] for a head."""
        inputs = self.inputs(batch)
        forward = self._train_forward if self.module.training else self.module
        # An autocast that is turned off would also turn off the caller's.
        fast = self._bf16 and self.module.training
        with torch.autocast(self.device.type, torch.bfloat16) if fast else nullcontext():
            logits: Tensor = forward(inputs)
        return logits.float()

    @torch.no_grad()
    def score(self, images: Images, features: bool = False) -> Scores:
        """Run every image through the model in eval mode, in batches that fit the device."""
        with working_on(self.device):
            while True:
                try:
                    return self._score(images, features)
                except RuntimeError as error:
                    tried = min(self.scoring_batch, len(images))
                    if tried <= 1 or not ran_out_of_memory(error):
                        raise
                self.scoring_batch = tried // 2
                log.warning(
                    "Warning: the GPU ran out of memory, so scoring_batch falls to %d. "
                    "That can change a result's last bits.",
                    self.scoring_batch,
                )

    def case_features(self, cases: Iterable[CaseFrames], whole_batches: bool = True) -> Tensor:
        """[N, D] on the CPU: what enters the head for each case. Memory follows the largest.

        A short batch rounds differently, so without `whole_batches` the last bits of a case's
        features depend on the cases beside it.
        """
        rows = [torch.empty(0, self.pooling.width)]
        for some in filling_batches(cases, self.scoring_batch):
            pixels = np.concatenate([each.pixels for each in some])
            whole = len(pixels) + (-len(pixels) % self.scoring_batch if whole_batches else 0)
            images = ImageSet.on(self.device, pixels, np.arange(whole) % len(pixels))
            frames = self.score(images, features=True).features[: len(pixels)].cpu()
            with torch.autocast("cpu", enabled=False):
                for case, own in zip(
                    some, frames.split([len(e.pixels) for e in some]), strict=True
                ):
                    rows.append(self.pooling(own, self.pooling.places(case.parts))[None])
        return torch.cat(rows)

    @torch.no_grad()
    def score_cases(self, cases: Iterable[CaseFrames]) -> Scores:
        """As `score`, for cases of any number of frames."""
        features = self.case_features(cases, whole_batches=False).to(self.device)
        return Scores(self.target.probabilities(case_logits(self.head, features)), features)

    def _score(self, images: Images, features: bool) -> Scores:
        self.module.eval()
        width = self.pooling.frame_width if features else 0
        scores = Scores(
            torch.empty(len(images), self.head.out_features, device=self.device),
            torch.empty(len(images), width, device=self.device),
        )
        entering: list[Tensor] = []
        step = self.scoring_batch
        with self.head.register_forward_pre_hook(lambda _, inputs: entering.append(inputs[0])):
            for start in range(0, len(images), step):
                rows = torch.arange(start, min(start + step, len(images)), device=self.device)
                scores.probs[rows] = self.target.probabilities(self.logits(images.batch(rows)))
                if features:
                    scores.features[rows] = entering[-1][:, :width].float()
                entering.clear()
        return scores

    @torch.no_grad()
    def check(self) -> None:
        """Refuse a model that cannot take the run's images, before any site trains it."""
        inputs = self.blueprint.preprocessing
        shape = (2, inputs.channels, inputs.size, inputs.size)
        self.module.eval()
        try:
            with working_on(self.device):
                found = tuple(self.logits(torch.zeros(shape, device=self.device)).shape)
        except (RuntimeError, AttributeError) as error:
            raise Refusal(
                f"The model fails on a batch of shape {shape}: {error}. "
                "Change the model, dataset.size or dataset.channels."
            ) from None
        if found != (2, self.head.out_features):
            raise Refusal(f"The model maps 2 images to shape {found}. Return one logit per class.")


def filling_batches(cases: Iterable[CaseFrames], batch: int) -> Iterator[list[CaseFrames]]:
    """Cases in runs that are just long enough to fill a batch."""
    run: list[CaseFrames] = []
    frames = 0
    for case in cases:
        run.append(case)
        frames += len(case.pixels)
        if frames >= batch:
            yield run
            run, frames = [], 0
    if run:
        yield run


def _head_of(module: nn.Module, classes: int) -> nn.Linear:
    head = getattr(module, "head", None)
    if not isinstance(head, nn.Linear):
        head = next((m for m in reversed(list(module.modules())) if isinstance(m, nn.Linear)), None)
    if head is None or head.out_features != classes:
        raise Refusal(
            f"The model must end in a torch.nn.Linear with {classes} outputs, one per class."
        )
    return head
