"""A site folder on disk."""

import sqlite3
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from frugalfed.client.site.config import CONFIG_FILE, SiteConfig
from frugalfed.client.store import answers, database
from frugalfed.core.errors import InputError
from frugalfed.data.image_files import image_files

DATABASE_FILE = "labels.sqlite"
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


class SiteFolder:
    def __init__(self, path: Path) -> None:
        self.config = SiteConfig.read(path)
        self.path = path.absolute()
        self.images = self.path / Path(self.config.images).expanduser()
        self.cache = self.path / "cache"
        self.models = self.path / "models"
        if not self.is_private:
            with suppress(OSError):  # another's folder, or a read-only disk: `site check` tells
                self.path.chmod(stat.S_IMODE(self.path.stat().st_mode) & ~_OTHERS)

    @property
    def is_private(self) -> bool:
        """Whether only its owner can open the folder."""
        return not self.path.stat().st_mode & _OTHERS

    @classmethod
    def create(cls, path: Path, config: SiteConfig) -> "SiteFolder":
        """Make the folder. Doing so again with the same settings changes nothing."""
        images = Path(config.images)
        if not images.is_dir():
            raise InputError(f"{images} is not a folder. Give --images the folder of images.")
        check_outside(path, images)
        if next(image_files(images), None) is None:
            raise InputError(f"{images} has no images. Give --images the folder of images.")
        if (path / CONFIG_FILE).exists():
            existing = cls(path)
            if any(
                getattr(existing.config, k) != getattr(config, k) for k in config.model_fields_set
            ):
                raise InputError(
                    f"{path} is already a site, with other settings. "
                    f"Edit {path / CONFIG_FILE}, or choose another folder."
                )
            return existing
        if path.is_file():
            raise InputError(f"{path} is a file. Choose another name for the site's folder.")
        path.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
        database.create(path / DATABASE_FILE)
        config.write(path)
        return cls(path)

    def lock(self) -> FileLock:
        """Held while the records are brought up to date with the files."""
        return FileLock(self.path / ".scan.lock")

    def reading(self) -> AbstractContextManager[sqlite3.Connection]:
        return database.transaction(self.path / DATABASE_FILE, write=False)

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with database.transaction(self.path / DATABASE_FILE, write=True) as db:
            answers.count_under(db, self.config)
            yield db


def check_outside(path: Path, images: Path) -> None:
    if path.resolve().is_relative_to(images.resolve()):
        raise InputError(f"{path} is inside {images}, which is never changed. Put it elsewhere.")
