"""Which of a node's site folders serves which project."""

from collections.abc import Sequence
from pathlib import Path

from frugalfed.client.site.config import CONFIG_FILE, SiteConfig
from frugalfed.core.errors import InputError


def projects_of(sites: Sequence[Path]) -> dict[str | None, Path]:
    """Each folder by its project. None stands for runs that name no project."""
    found: dict[str | None, Path] = {}
    for site in sites:
        if (project := SiteConfig.read(site).project) in found:
            same = "no project" if project is None else f"the project {project}"
            raise InputError(
                f"{found[project]} and {site} both have {same}, so a run could not tell them "
                f"apart. Give each its own `project: NAME` in {CONFIG_FILE}."
            )
        found[project] = site
    return found
