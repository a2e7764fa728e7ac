"""Finding a published data set's files: in `dataset.path`, in the cache, or by a download."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from frugalfed.core.errors import InputError
from frugalfed.core.files import cache_folder, locked_when_free
from frugalfed.core.settings import DatasetSettings


def folder_for(settings: DatasetSettings) -> Path:
    return cache_folder() / settings.name if settings.path is None else Path(settings.path)


def unavailable(settings: DatasetSettings, urls: Sequence[str]) -> InputError:
    problem = "could not be downloaded" if settings.path is None else "is missing or damaged"
    return InputError(
        f"dataset={settings.name} {problem}. Fetch {' and '.join(urls)}, and put "
        f"{'them' if len(urls) > 1 else 'it'} in {folder_for(settings)}, with any archive unpacked."
    )


def from_torchvision(
    settings: DatasetSettings, load: Callable[[Path, bool], Any], urls: Sequence[str]
) -> Any:
    """`load(folder, download)` checks the publisher's checksums before it reads anything."""
    try:
        if settings.path is not None:
            return load(folder_for(settings), False)
        with locked_when_free(
            cache_folder() / f"{settings.name}.lock"
        ):  # a sweep's jobs take turns
            return load(folder_for(settings), True)
    except (OSError, RuntimeError):
        raise unavailable(settings, urls) from None
