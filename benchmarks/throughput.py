"""Images per second on `experiment=throughput`: ours, the peer's, and our model's bare limit."""

import sys
import time

import joblib
import torch
from harness import after_each_round, answer, measure, ratios, result_of, spread, start

import frugalfed
from frugalfed.nn.blueprint import Blueprint
from frugalfed.nn.device import pick_device
from frugalfed.nn.network import Network

IMAGES, ROUNDS, LIMIT_SECONDS = 6400, 3, 12
MODELS = {"cnn4": "", "resnet18": "dataset.size=32 dataset.channels=3"}


def overrides(model: str) -> str:
    """The first round, which starts the workers, is not timed. Scoring is cut to two images."""
    common = f"experiment=throughput rounds={ROUNDS} dataset.validation_images=2"
    return f"{common} model={model} {MODELS[model]}"


def rate(ends: list[float]) -> float:
    assert len(ends) == ROUNDS
    return IMAGES * (ROUNDS - 1) / (ends[-1] - ends[0])


def ours(model: str) -> float:
    return rate(after_each_round(time.perf_counter, overrides(model)))


def peer(model: str) -> float:
    from peer import round_ends

    return rate(round_ends(overrides(model)))


def limit(model: str, begin: str) -> float:
    """Forward, backward and step on one resident batch. Every core begins at that time."""
    torch.set_num_threads(1)
    settings, device = frugalfed.configure(overrides(model)), pick_device("auto")
    module = Network(Blueprint.of(settings, tuple("0123456789")), device).module
    shape = 64, settings.dataset.channels, settings.dataset.size, settings.dataset.size
    images = torch.randn(shape, device=device).clone(memory_format=torch.channels_last)
    labels = torch.arange(64, device=device) % 10
    optimiser = torch.optim.SGD(module.parameters(), 0.01, 0.9, weight_decay=1e-5, fused=True)

    def steps_until(end: float) -> float:
        started, steps = time.time(), 0
        while time.time() < end or not steps:
            loss = torch.nn.functional.cross_entropy(module(images), labels)
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
            steps += 1
        loss.item()  # waits for a GPU
        return 64 * steps / (time.time() - started)

    steps_until(float(begin))
    return steps_until(time.time() + LIMIT_SECONDS)


def main(repeats: int) -> None:
    cores = 1 if torch.cuda.is_available() else joblib.cpu_count()
    for model in MODELS:
        mine, theirs, bare = [], [], []
        for _ in range(repeats):
            theirs.append(measure(__file__, "peer", model))
            mine.append(measure(__file__, "ours", model))
            loops = [start(__file__, "limit", model, time.time() + 10) for _ in range(cores)]
            bare.append(sum(map(result_of, loops)))
        print(f"{model}: {ratios(mine, theirs)} times the peer, {ratios(mine, bare)} of the limit")
        print(f"  images/s: {spread(mine, 0)}, peer {spread(theirs, 0)}, limit {spread(bare, 0)}")


if __name__ == "__main__":
    answer({"ours": ours, "peer": peer, "limit": limit}[sys.argv[1]](*sys.argv[2:]))
