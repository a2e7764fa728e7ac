"""Whether heat maps show what a model uses: python benchmarks/heat_maps.py RUN IMAGE...

It paints over the hottest tenth of each image's patches with the image's mean colour, and then
over a random tenth, and compares how far the score of the model's answer falls. The random tenth
is scattered, or is the hottest one's shape at a random place.
"""

import argparse
from pathlib import Path

import numpy as np

import frugalfed
from frugalfed.data.frames import CaseFrames
from frugalfed.nn.explain import heat_maps
from frugalfed.nn.predict import Predictor
from frugalfed.targets.decision import logs_of

SIDE = 16  # patches along each side
HIDDEN = round(SIDE**2 / 10)


def hiding(pixels: np.ndarray, patches: np.ndarray) -> np.ndarray:
    grid = np.isin(np.arange(SIDE**2), patches).reshape(SIDE, SIDE)
    patch_of = np.arange(pixels.shape[-1]) * SIDE // pixels.shape[-1]
    colour = pixels.mean(axis=(1, 2), keepdims=True).astype(np.uint8)
    return np.where(grid[np.ix_(patch_of, patch_of)], colour, pixels)


def trial(
    model: Predictor, pixels: np.ndarray, rng: np.random.Generator
) -> tuple[bool, bool, float]:
    """Whether the hottest tenth matters more than each random one, and the share that is mapped."""
    (heat,) = heat_maps(model, CaseFrames.of_image(pixels))
    starts = np.ceil(np.arange(SIDE) * pixels.shape[-1] / SIDE).astype(int)
    by_patch = np.add.reduceat(np.add.reduceat(heat.values, starts), starts, axis=1)
    hot = by_patch.ravel().argsort()[-HIDDEN:]
    shift = divmod(int(rng.integers(1, SIDE**2)), SIDE)
    elsewhere = np.roll(np.arange(SIDE**2).reshape(SIDE, SIDE), shift, (0, 1)).ravel()[hot]
    chosen = hot, rng.permutation(SIDE**2)[:HIDDEN], elsewhere
    logits = logs_of(model.score(np.stack([hiding(pixels, each) for each in chosen])).raw)
    hottest, scattered, moved = logits[:, model.classes.index(heat.name)] - logits.mean(axis=1)
    return hottest < scattered, hottest < moved, heat.covered


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGE")
    options = parser.parse_args()
    model = frugalfed.load(options.run)
    rng = np.random.default_rng(0)
    trials = [trial(model, model.frames(path).pixels[0], rng) for path in options.images]
    scattered, moved, covered = np.transpose(trials)
    print(f"Of {len(trials)} images, the hottest tenth mattered more than")
    print(
        f"a scattered tenth in {scattered.sum():.0f}, and than itself moved in {moved.sum():.0f}."
    )
    print(f"The maps cover a median of {np.median(covered):.0%} of the score.")


if __name__ == "__main__":
    main()
