"""Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), from a folder, Debian's package or a download."""

import gzip
import zlib
from pathlib import Path

import numpy as np

from frugalfed.core.arrays import Pixels
from frugalfed.core.errors import InputError
from frugalfed.core.files import cache_folder
from frugalfed.core.settings import DatasetSettings
from frugalfed.data.dataset import Dataset

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
CLASSES = (
    "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
    "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot",
)  # fmt: skip
UINT8_MAGIC = b"\0\0\x08"


def fashion_mnist(settings: DatasetSettings) -> Dataset:
    if settings.path is not None:
        folder = Path(settings.path)
    else:
        folder = DEBIAN_FOLDER if DEBIAN_FOLDER.is_dir() else _download()
    images, labels, test_images, test_labels = (read_idx(folder / name) for name in FILES)
    return Dataset.from_arrays(
        images, labels, classes=CLASSES, test_images=test_images, test_labels=test_labels
    )


def read_idx(path: Path) -> Pixels:
    """Read an IDX file of bytes, or its gzipped twin. torchvision's reader takes only the first."""
    packed = path.with_name(f"{path.name}.gz")
    if not (path.is_file() or packed.is_file()):
        raise InputError(f"{packed} is missing. Set dataset.path to the folder that holds it.")
    source = path if path.is_file() else packed
    try:
        data = source.read_bytes() if source == path else gzip.decompress(source.read_bytes())
        if not data.startswith(UINT8_MAGIC):
            raise ValueError("it is not an IDX file of bytes")
        shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
        return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (OSError, EOFError, IndexError, ValueError, zlib.error) as error:
        raise InputError(f"{source} is damaged ({error}). Fetch it again.") from None


def _download() -> Path:
    from torchvision.datasets import FashionMNIST

    folder = cache_folder() / "FashionMNIST" / "raw"
    try:
        FashionMNIST(cache_folder(), download=True)
    except (OSError, RuntimeError):
        raise InputError(
            "Fashion-MNIST could not be downloaded. Install Debian's dataset-fashion-mnist, "
            f"or fetch {', '.join(f'{name}.gz' for name in FILES)} from {FashionMNIST.mirrors[0]} "
            "and set dataset.path to their folder."
        ) from None
    return folder


DATASET = fashion_mnist
