"""One worker for several site folders. Each run reaches only the folder of its own project."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

from frugalfed.client.parts import Parts
from frugalfed.client.private.ledger import Ledger
from frugalfed.client.sent_log import logging_replies
from frugalfed.client.site import projects
from frugalfed.client.site.config import CONFIG_FILE
from frugalfed.client.worker import Worker, folder_worker
from frugalfed.protocol.messages import Failure, Packet

NO_FOLDER = Failure(
    reason=f"It serves no folder of this run's project. Give the run the `project` that the "
    f"folder's {CONFIG_FILE} has, or start the site with that folder too.",
    bad_input=True,
)


class Projects:
    """A deployed site's worker. From now on its folders belong together."""

    def __init__(self, folders: Mapping[str | None, Path]) -> None:
        projects.tie([*folders.values()])
        self._workers: list[Worker] = []
        self._answers: dict[str | None, Callable[[Packet], Packet]] = {}
        for project, site in folders.items():
            Ledger.share(site)
            self._workers.append(folder_worker(site, Parts(), write_through=True, remote=True))
            self._answers[project] = logging_replies(self._workers[-1], site)

    def __call__(self, task: Packet) -> Packet:
        project = json.loads(task.header).get("run", {}).get("settings", {}).get("project")
        return self._answers[project](task) if project in self._answers else Packet.of(NO_FOLDER)

    def work_ahead(self) -> bool:
        return any(worker.work_ahead() for worker in self._workers)
