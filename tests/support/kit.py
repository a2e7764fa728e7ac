"""Small runs and parts that many tests share."""

import json
import subprocess
import sys
import tempfile
import time
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch

import frugalfed
from frugalfed.client.training.local_round import LocalRound, SiteData
from frugalfed.nn.blueprint import Blueprint
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.network import Network
from frugalfed.protocol.weights import Weights
from frugalfed.strategies.method import Setup, method_of

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "frugalfed"]

# Two cycles of CBAFed with LoGo, just long enough for pseudo-labels and a global residual mix.
TINY = [
    "device=cpu",
    "partition.sites=2",
    "dataset.train_images=200",
    "dataset.size=8",
    "cycles=2",
    "rounds=2",
    "query.budget=20",
    "train.epochs=3",
    "train.batch_size=8",
    "strategy.warmup_rounds=1",
]
CBAFED = ["strategy=cbafed", "query=logo", "strategy.residual_every=2", "strategy.tau=0"]


configured = cache(frugalfed.configure)


def tiny(*overrides, **parts):
    return frugalfed.simulate(*TINY, "engine.workers=1", *overrides, progress=False, **parts)


@cache
def _trained():
    folder = tempfile.TemporaryDirectory()  # removed when the tests end
    return folder, tiny("strategy=fedavg cycles=1 rounds=6", f"run_dir={folder.name}/run").run_dir


def frozen_cnn():
    """Overrides for a small frozen encoder that has learnt something of the digits."""
    return ["model.frozen=true", f"start_from={_trained()[1]}"]


@cache
def _random_vit(side, patch):
    import timm
    from safetensors.torch import save_file

    folder = tempfile.TemporaryDirectory()
    sizes = {"embed_dim": 16, "depth": 2, "num_heads": 2, "patch_size": patch}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = timm.create_model("test_vit", img_size=side, num_classes=0, **sizes)
    save_file(model.state_dict(), Path(folder.name, "model.safetensors"))
    config = {"architecture": "test_vit", "model_args": sizes}
    Path(folder.name, "config.json").write_text(json.dumps(config))
    return folder


def frozen_vit(side=8, patch=2):
    """Overrides for a small frozen transformer with random weights."""
    weights = f"model.pretrained={_random_vit(side, patch).name}"
    return ["model=encoder", "model.frozen=true", weights, f"model.input_size={side}"]


def config_names(group):
    return sorted(p.name.removesuffix(".yaml") for p in (files("frugalfed.conf") / group).iterdir())


def scalar(value):
    return Weights(np.array([value], np.float32), np.array([], np.int64))


def network_for(settings, classes=3, **options):
    return Network(Blueprint.of(settings, tuple(map(str, range(classes)))), **options)


def method_for(*overrides, classes=3, model=None):
    """The strategy that these overrides name, with no federation behind it."""
    settings = configured(*overrides)
    network = network_for(settings, classes, factory=model)
    return method_of(settings)(Setup(settings, network))


def noise(count, size=8, seed=0):
    return np.random.default_rng(seed).integers(256, size=(count, 1, size, size), dtype=np.uint8)


def site_data(labelled, unlabelled, device="cpu"):
    device = torch.device(device)
    return SiteData(
        ImageSet.on(device, noise(labelled)),
        torch.arange(labelled, device=device) % 3,
        ImageSet.on(device, noise(unlabelled, seed=1)),
    )


def local_round(data, *overrides, state=None, **options):
    settings = configured("dataset.size=8", *overrides)
    network = network_for(settings, device=data.labelled.device, **options)
    rng = np.random.default_rng(0)
    return LocalRound(network, network.weights(), data, settings, 1, 1.0, rng, state or {})


def run_command(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )


def summary_of(run):
    return json.loads(Path(run, "summary.json").read_text())


def rounds_done(run):
    path = Path(run, "metrics.jsonl")
    return path.read_text().count("\n") if path.exists() else 0


def wait_until(condition, seconds=180, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return found


def requests(result):
    files = sorted(result.run_dir.glob("checkpoint/sites/*/request-*.json"))
    return {(p.parent.name, p.stem): json.loads(p.read_text()) for p in files}
