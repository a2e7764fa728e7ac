"""`projects.json`: the other site folders that a node has served together with this one.

The tie lasts, so an erasure also reaches a project that has ended. Paths are relative, so that the
folders can be moved together.
"""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from frugalfed.client.site.config import CONFIG_FILE, SiteConfig
from frugalfed.core.errors import InputError
from frugalfed.core.files import write_json

FILE = "projects.json"


def tie(sites: Sequence[Path]) -> None:
    """Record in each of these folders, and in those tied to them, that they belong together."""
    every = {path.resolve() for site in sites for path in (site, *others(site))}
    for site in every:
        if is_there(site) and (new := every - {site}) != _listed(site):
            write_json(site / FILE, sorted(os.path.relpath(path, site) for path in new))


def others(site: Path) -> list[Path]:
    """The folders that are tied to this one, also by way of another, and also if they have gone."""
    site = site.resolve()
    found = {site}
    unread = [site]
    while unread:
        new = _listed(unread.pop()) - found
        found |= new
        unread += new
    return sorted(found - {site})


def partners(site: Path) -> list[Path]:
    """Those of them that may have the same patients."""
    if _has_distinct_patients(site):
        return []
    return [path for path in others(site) if not _has_distinct_patients(path)]


def is_there(site: Path) -> bool:
    return (site / CONFIG_FILE).is_file()


def _has_distinct_patients(site: Path) -> bool:
    return is_there(site) and SiteConfig.read(site).distinct_patients


def _listed(site: Path) -> set[Path]:
    if not (path := site / FILE).is_file():
        return set()
    try:
        names = json.loads(path.read_bytes())
        if isinstance(names, list):
            return {(site / name).resolve() for name in names}
    except (TypeError, ValueError):
        pass
    raise InputError(f'{path} is damaged. Restore it, or list the folders in it: ["../other"]')
