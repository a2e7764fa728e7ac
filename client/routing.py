"""One worker for several site folders. Each run reaches only the folder of its own project."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from frugalfed.client.site.config import CONFIG_FILE, SiteConfig
from frugalfed.core.errors import InputError
from frugalfed.protocol.messages import Failure, Packet

Answer = Callable[[Packet], Packet]

NO_FOLDER = Failure(
    reason=f"It serves no folder of this run's project. Give the run the `project` that the "
    f"folder's {CONFIG_FILE} has, or start the site with that folder too.",
    bad_input=True,
)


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


def by_project(workers: Mapping[str | None, Answer]) -> Answer:
    def answer(task: Packet) -> Packet:
        project = json.loads(task.header).get("run", {}).get("settings", {}).get("project")
        return workers[project](task) if project in workers else Packet.of(NO_FOLDER)

    return answer
