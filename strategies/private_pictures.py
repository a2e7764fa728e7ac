"""Generated pictures. Their features show what an encoder makes of images in general, for free."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from frugalfed.core.arrays import Floats, Pixels
from frugalfed.core.seeds import stream
from frugalfed.data.feature_cache import shared_folder
from frugalfed.data.frames import FrameArray
from frugalfed.data.images import content_id
from frugalfed.nn.encoder import Encoder
from frugalfed.nn.pooling import Pooling

GREY_SHARE = 0.4
SURROUND_SHARE = 0.25
MOST_BLOBS = 24
STRESS = {"centre": 1, "highest": 0.4}  # by a block's pooling; chosen on validation images
OTHER_STRESS = 0.6
CONTRAST_SIZE = 0.5  # parts of one case are taken to differ half as much as cases do
LEAST_DEVIATION = 0.1  # of the mean one, for a feature that hardly varies among the pictures


@dataclass(frozen=True)
class Reference:
    """Standard scores are `(features - mean) / scale`, and are about 1 long."""

    mean: Floats  # [D]
    scale: Floats  # [D]
    axes: Floats  # [K, D]: the directions in which the pictures' scores vary, the widest first

    @classmethod
    def of(cls, features: Floats, pooling: Pooling) -> "Reference":
        """From the pictures' features. The kinds of block that usually tell most weigh most."""
        averaged = pooling.averaged
        stress = np.repeat(
            [STRESS.get(each.pooling, OTHER_STRESS) / each.width**0.5 for each in pooling.blocks],
            [each.width for each in pooling.blocks],
        )[averaged]
        mean = features.mean(axis=0, dtype=np.float64)
        deviation = features[:, : len(averaged)].std(axis=0, dtype=np.float64)
        deviation = np.maximum(deviation, LEAST_DEVIATION * deviation.mean() or 1)
        scale = deviation * np.linalg.norm(stress) / stress
        # A picture has no parts, so each difference between parts is scaled as its feature is.
        contrast = CONTRAST_SIZE * scale[np.searchsorted(averaged, pooling.contrasted)]
        scale = np.concatenate([scale, *[contrast] * len(pooling.parts[1:])])
        axes = np.linalg.svd((features - mean) / scale, full_matrices=False)[2]
        return cls(mean, scale, axes[: min(len(features) - 1, len(averaged))])


def features_of_pictures(encoder: Encoder, count: int) -> Floats:
    """[count, D]. They are cached, so an encoder sees each picture once."""
    inputs = encoder.whole.blueprint.preprocessing
    pixels = generated(count, inputs.size, inputs.channels)
    ids = [content_id(each.tobytes()) for each in pixels]
    rows = np.arange(count)
    return encoder.features(
        shared_folder(), encoder.name, ids, FrameArray(pixels), rows, whose="generated pictures"
    )


@lru_cache(maxsize=1)
def generated(count: int, size: int, channels: int) -> Pixels:
    """[count, channels, size, size]: textured blobs on textured grounds, always the same."""
    pictures = [_picture(stream(0, "picture", index), size) for index in range(count)]
    return np.stack(pictures)[:, :channels]


def _picture(rng: np.random.Generator, size: int) -> Pixels:
    saturation = 0 if rng.random() < GREY_SHARE else rng.uniform(0.05, 0.25)
    canvas = _texture(rng, size, saturation)
    down, across = np.meshgrid(*[np.linspace(-1, 1, size)] * 2, indexing="ij")
    outline = _field(rng, size, slope=2)
    blobs = int(MOST_BLOBS ** rng.random())
    textures = [_texture(rng, size, saturation) for _ in range(3)]
    for index in range(blobs):
        # The last one is in the middle, where people put what they photograph.
        y, x = rng.normal(0, 0.1 if index == blobs - 1 else 0.6, 2)
        height, width = rng.uniform(0.15, 0.8) / blobs**0.3 * rng.uniform(0.7, 1.3, 2)
        distance = np.hypot((down - y) / height, (across - x) / width)
        distance += rng.uniform(0, 0.25) * outline
        inside = np.clip((1 - distance) / 10 ** rng.uniform(-1.7, -0.2), 0, 1)
        canvas += inside * (textures[rng.integers(3)] - canvas)
    if rng.random() < SURROUND_SHARE:  # dark, as from a scanner
        distance = np.hypot(down * rng.uniform(1, 1.3), across * rng.uniform(1, 1.4))
        canvas *= distance + 0.03 * outline < 1
    pixels: Pixels = np.rint(255 * canvas.clip(0, 1)).astype(np.uint8)
    return pixels


def _texture(rng: np.random.Generator, size: int, saturation: float) -> NDArray[np.float64]:
    """[3, size, size], mostly between 0 and 1."""
    colour = rng.uniform(0.1, 0.9) + rng.normal(0, saturation, (3, 1, 1))
    contrast = 10 ** rng.uniform(-1.9, -0.7) * (1 + rng.normal(0, saturation, (3, 1, 1)))
    return colour + contrast * _field(rng, size, slope=rng.uniform(0.6, 2))


def _field(rng: np.random.Generator, size: int, slope: float) -> NDArray[np.float64]:
    """[size, size] noise of deviation 1, whose amplitude falls with frequency to that power."""
    stretch = 2 ** rng.normal(0, 0.6)
    frequency = np.hypot(fft.fftfreq(size)[:, None] * stretch, fft.rfftfreq(size) / stretch)
    frequency[0, 0] = np.inf
    spectrum = fft.rfft2(rng.normal(size=(size, size))) / frequency**slope
    field: NDArray[np.float64] = fft.irfft2(spectrum, (size, size))
    return field / (float(field.std()) + 1e-12)
