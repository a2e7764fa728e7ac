"""The 1,797 handwritten digits that ship with scikit-learn (Alpaydin and Kaynak, UCI, 1998)."""

import numpy as np
from sklearn.datasets import load_digits

from frugalfed.core.errors import InputError
from frugalfed.core.settings import DatasetSettings
from frugalfed.data.dataset import Dataset

BRIGHTEST = 16


def digits(settings: DatasetSettings) -> Dataset:
    if settings.path is not None:
        raise InputError(
            "dataset=digits takes no dataset.path. For your images, add dataset=folder."
        )
    data = load_digits()
    return Dataset.from_arrays(
        (data.images * (255 / BRIGHTEST)).round().astype(np.uint8), data.target
    )


DATASET = digits
