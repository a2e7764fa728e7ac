"""The server's runs, one at a time, since a site does one task at a time."""

import logging

from frugalfed.core.errors import InputError
from frugalfed.deploy.driver import Driver
from frugalfed.deploy.flower_cli import Control
from frugalfed.deploy.server_state import ServerState
from frugalfed.results.run_folder import RunFolder

log = logging.getLogger(__name__)


class RunQueue:
    """Outlasts the SuperLink, so that a run which keeps taking that down is given up too."""

    def __init__(self, state: ServerState) -> None:
        self._state = state
        self._driver: Driver | None = None

    def step(self, control: Control) -> None:
        wanted, driver = self._state.wanted(), self._driver
        if driver is not None and driver.folder.id not in (entry.run_id for entry in wanted):
            self._driver = None
            driver.stop(control)
            log.info("Stopped %s", driver.folder.path)
        elif wanted:
            run_id = wanted[0].run_id if driver is None else driver.folder.id
            try:
                if driver is None:
                    driver = self._driver = Driver(RunFolder(wanted[0].path))
                    log.info("Running %s", driver.folder.path)
                if not driver.step(control):
                    return
                summary = driver.folder.summary()
                log.info("%s has %s. %s", driver.folder.path, summary.status, summary.error or "")
            except (InputError, FileNotFoundError, PermissionError) as error:  # its folder's fault
                log.error("%s", error)
            self._driver = None
            self._state.retire(run_id)

    def excuse(self) -> None:
        """The SuperLink is restarted on purpose, which says nothing about the run."""
        if self._driver is not None:
            self._driver.excuse()
