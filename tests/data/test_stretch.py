from pathlib import Path

import numpy as np
import pytest
from dicom_files import write
from picture_files import save_deep

from frugalfed.data.images import decode

ROWS, COLUMNS = np.mgrid[:96, :96]
NOISE = np.random.default_rng(0).normal(0, 10, (96, 96))
TISSUE = (2000 + 5 * ROWS + 200 * np.sin(COLUMNS / 9) + NOISE).round()  # about 1,800 to 2,700


def shown(values, name="x.png", kind="u2", bits=16):
    return np.asarray(decode(save_deep(values.astype(kind), name, bits)), int)


def glow(height, width):
    return height * np.exp(-((ROWS - 40) ** 2 + (COLUMNS - 50) ** 2) / (2 * width**2))


def with_values(*changes):
    values = TISSUE.copy()
    for place, value in changes:
        values[place] = value
    return values


def stretched(values):
    return (values - values.min()) / np.ptp(values) * 255


@pytest.mark.parametrize(
    "spoilt",
    [
        with_values((np.s_[0, 0], 65535)),
        with_values((np.s_[9, 9], 3100)),
        with_values((np.s_[9, 9], 0), (np.s_[95, 50], 65535)),
        with_values((np.s_[:, 30], 4095)),
        with_values((np.s_[30], 0)),
        with_values((np.s_[40:44, 40:44], 4095)),
        with_values((np.s_[40:44, 40:44], 0)),
        with_values((np.s_[40:50, 20:50], 60000), (np.s_[9, 9], 30000)),
        with_values((np.s_[::8, ::8], np.linspace(4000, 65535, 144).reshape(12, 12))),
        TISSUE + glow(30000, 1).round(),
    ],
    ids=str.split("corner warm both column row saturated dead text many metal"),
)
def test_outliers_change_no_other_pixel(spoilt):
    untouched = spoilt == TISSUE
    assert np.abs(shown(spoilt) - stretched(TISSUE))[untouched].max() < 3


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(
    ("name", "kind", "outlier"),
    [
        *((name, "u2", 65535) for name in ("x.png", "x.tif", "x.dcm", "x.jp2", "x.pgm")),
        *(("x.tif", "i2", -32768), ("x.tif", "u4", 2**32 - 1)),
        *(("x.tif", "f4", 3e38), ("x.tif", "f8", -1e300)),
    ],
)
def test_an_outlier_in_every_format(name, kind, outlier, colour):
    spoilt = with_values((np.s_[9, 9], outlier))
    found = shown(np.dstack([spoilt] * 3) if colour else spoilt, name, kind)
    assert np.abs(np.atleast_3d(found)[..., 0] - stretched(TISSUE))[10:].max() < 1


def test_an_outlier_beside_padding():
    values = with_values((np.s_[:, :20], -2000), (np.s_[50, 20], 30000)).astype("i2")
    found = np.asarray(decode(write(values, PixelPaddingValue=("SS", -2000))))
    assert np.abs(found[:, 20:] - stretched(TISSUE[:, 20:]))[:50].max() < 1


@pytest.mark.parametrize(
    "values",
    [
        TISSUE,
        TISSUE + glow(1200, 2).round(),  # a small bright finding
        1000 + NOISE.round() + glow(3000, 6).round(),  # one cell on a dark ground
        100 + 900 * (glow(1, 30) > 0.5) + 1000 * (glow(1, 3) > 0.5),  # a phantom
        500.0 * (ROWS == COLUMNS),  # a thin line
        np.arange(25.0).reshape(5, 5),
    ],
    ids=str.split("tissue finding cell phantom line tiny"),
)
def test_a_picture_without_outliers_keeps_its_whole_range(values):
    assert np.abs(shown(values) - stretched(values)).max() <= 2


def test_a_large_picture_and_an_outlying_column():
    values = np.tile(TISSUE, (7, 7))
    values[:, 0] = 65535
    assert np.abs(shown(values, "x.tif")[:96, 96:192] - stretched(TISSUE)).max() < 1
    assert Path("x.tif").stat().st_size > 2 * 2**18  # so that it is sampled
