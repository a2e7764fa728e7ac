"""What a frozen backbone gave for each image, by the image's id. The file can be deleted."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from frugalfed.core.arrays import Floats, Integers
from frugalfed.core.files import cache_folder
from frugalfed.data.cache_table import cache_table

FILE = "features.sqlite"
BUSY_SECONDS = 120


def shared_folder() -> Path:
    """For the images of data sets. A real site keeps its own."""
    return cache_folder() / "features"


def _opened(folder: Path) -> AbstractContextManager[sqlite3.Connection]:
    table = "features (image TEXT, backbone TEXT, floats BLOB, PRIMARY KEY (image, backbone))"
    return cache_table(folder / FILE, table, BUSY_SECONDS, disposable=folder / FILE)


def forget(folder: Path, ids: Iterable[str]) -> None:
    if (folder / FILE).exists():
        with _opened(folder) as db:
            db.executemany("DELETE FROM features WHERE image = ?", ([key] for key in ids))


def erase(folder: Path, is_forgotten: Callable[[str], bool]) -> None:
    """As `forget`, and the file's free pages go too."""
    if (folder / FILE).exists():
        with _opened(folder) as db:
            db.create_function("forgotten", 1, is_forgotten)
            db.execute("DELETE FROM features WHERE forgotten(image)")
            db.commit()
            db.execute("VACUUM")


@dataclass(frozen=True)
class FeatureCache:
    folder: Path
    backbone: str

    def read(self, ids: Sequence[str], width: int) -> tuple[Floats, Integers]:
        """[len(ids), width], and the rows of it that the cache lacks."""
        features, missing = np.zeros((len(ids), width), np.float32), []
        query = "SELECT floats FROM features WHERE image = ? AND backbone = ?"
        with _opened(self.folder) as db:
            for at, key in enumerate(ids):
                if (found := db.execute(query, [key, self.backbone]).fetchone()) is None:
                    missing.append(at)
                else:
                    features[at] = np.frombuffer(found[0], "<f4")
        return features, np.array(missing, np.int64)

    def write(self, ids: Sequence[str], features: Floats) -> None:
        rows = (
            (key, self.backbone, each.astype("<f4").tobytes())
            for key, each in zip(ids, features, strict=True)
        )
        with _opened(self.folder) as db:
            db.executemany("INSERT OR IGNORE INTO features VALUES (?, ?, ?)", rows)
