"""A frozen encoder's speed against plain timm, and a request at a large site. One thread each.

python benchmarks/features.py [speed|request]
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import timm
import torch
from harness import answer, measure, ratios, spread

import frugalfed
from frugalfed.client.query.pool import Pool, choose
from frugalfed.client.query.variance import Variance
from frugalfed.client.training.local_round import SiteData
from frugalfed.data.frames import FrameArray
from frugalfed.nn.blueprint import Blueprint
from frugalfed.nn.device import CPU
from frugalfed.nn.encoder import Encoder, Head
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.network import Network, Scores

IMAGES, PEER_BATCH, REPEATS = 24, 8, 3
POOL, LABELS, BUDGET, CLASSES = 100_000, 200, 50, tuple("abcdefg")
SETTINGS = frugalfed.configure("experiment=medical")


def encoder() -> Encoder:
    """With random weights, which take as long as any."""
    torch.set_num_threads(1)
    return Encoder(Network(Blueprint.of(SETTINGS, CLASSES)))


def speed() -> None:
    ours, size = encoder(), SETTINGS.dataset.size
    peer = timm.create_model("vit_small_patch14_dinov2", num_classes=0, img_size=size).eval()
    pixels = np.random.default_rng(0).integers(256, size=(IMAGES, 3, size, size), dtype=np.uint8)
    ids, rates = list(map(str, range(IMAGES))), {"timm": [], "float32": [], "bf16": [], "int8": []}
    for _ in range(REPEATS):
        for name, found in rates.items():
            with tempfile.TemporaryDirectory() as cache, torch.no_grad():
                started = time.process_time()
                if name == "timm":
                    for batch in torch.from_numpy(pixels).split(PEER_BATCH):
                        peer(batch / 255)
                else:
                    ours.features(
                        Path(cache), "name", ids, FrameArray(pixels), np.arange(IMAGES), name
                    )
                found.append(IMAGES / (time.process_time() - started))
    for name, found in rates.items():
        print(f"{name}: {spread(found, 1)} images/s, {ratios(found, rates['timm'])} times timm's")


def features_in(cache: Path, frozen: Encoder) -> np.ndarray:
    blank, ids = np.zeros((1, 3, 1, 1), np.uint8), list(map(str, range(POOL)))
    return frozen.features(cache, "name", ids, FrameArray(blank), np.zeros(POOL, int))


def fill(cache: Path) -> None:
    """With random features."""
    frozen = encoder()
    frozen.whole.scoring_batch = 1000
    frozen.whole.score = lambda images, features: Scores(None, torch.randn(1000, frozen.width))
    features_in(cache, frozen)


def request(cache: Path) -> list[float]:
    """CPU seconds from reading the cache to the picks, and the process's peak gigabytes."""
    frozen = encoder()
    started = time.process_time()
    features = features_in(cache, frozen)
    labelled, pool = (ImageSet.on(CPU, each) for each in np.split(features, [LABELS]))
    data = SiteData(labelled, torch.arange(LABELS) % len(CLASSES), pool)
    choose(Variance(), Pool(data, Head(frozen), SETTINGS), BUDGET, np.random.default_rng(0))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return [time.process_time() - started, peak]


def large_site() -> None:
    with tempfile.TemporaryDirectory() as cache:
        measure(__file__, "fill", cache)
        seconds, gigabytes = measure(__file__, "request", cache)
    print(f"A request for {BUDGET} of {POOL:,}: {seconds:.1f} s and {gigabytes:.2f} GB")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        answer({"fill": fill, "request": request}[sys.argv[1]](Path(sys.argv[2])))
    else:
        for part in sys.argv[1:] or ("speed", "request"):
            {"speed": speed, "request": large_site}[part]()
