"""The classes as the page describes them, with the notes and examples of `site.yaml`."""

from pathlib import Path
from typing import Any

from frugalfed.client.site.config import CONFIG_FILE, ClassGuide, SiteConfig
from frugalfed.client.site.folder import SiteFolder
from frugalfed.core.errors import InputError
from frugalfed.data import images

EXAMPLE_SIDE = 640


def _parts(config: SiteConfig, name: str) -> list[ClassGuide]:
    """A class that was merged has those of each of its old names."""
    return [part for key, part in config.guide.items() if config.class_named(key) == name]


def examples(config: SiteConfig, name: str) -> list[str]:
    return [path for part in _parts(config, name) for path in part.examples]


def described(config: SiteConfig) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "aliases": config.aliases.get(name, ()),
            "note": "\n".join(part.note for part in _parts(config, name) if part.note),
            "examples": len(examples(config, name)),
        }
        for name in config.classes
    ]


def example_png(site: SiteFolder, path: str) -> bytes:
    try:
        return images.as_png(images.decode(site.path / Path(path).expanduser()), EXAMPLE_SIDE)
    except images.Unreadable as error:
        raise InputError(
            f"{site.path / CONFIG_FILE}, guide: {error} "
            "An example's path is absolute, or starts at the site folder."
        ) from None


def check(site: SiteFolder) -> None:
    """Raise if an example cannot be shown."""
    for part in site.config.guide.values():
        for path in part.examples:
            example_png(site, path)
