"""The server's runs, one at a time, since a site does one task at a time."""

import logging

from frugalfed.core.errors import InputError
from frugalfed.deploy.driver import Driver
from frugalfed.deploy.events import Events
from frugalfed.deploy.server_state import ServerState
from frugalfed.flower.commands import Control
from frugalfed.results.run_folder import RunFolder

log = logging.getLogger(__name__)


class RunQueue:
    """Outlasts the SuperLink, so that a run which keeps taking that down is given up too."""

    def __init__(self, state: ServerState, events: Events) -> None:
        self._state, self._events = state, events
        self._driver: Driver | None = None

    def step(self, control: Control) -> None:
        wanted, driver = self._state.wanted(), self._driver
        if driver is not None and driver.folder.id not in (entry.run_id for entry in wanted):
            self._driver = None
            driver.stop(control)
            log.info("Stopped %s", driver.folder.path)
        elif wanted:
            entry = next(e for e in wanted if driver is None or e.run_id == driver.folder.id)
            try:
                if driver is None:
                    driver = self._driver = Driver(RunFolder(entry.path))
                    log.info("Running %s", driver.folder.path)
                if not driver.step(control):
                    self._events.watch(driver.folder)
                    return
                self._events.ended(driver.folder)
            except (InputError, FileNotFoundError, PermissionError) as error:  # its folder's fault
                self._events.failed(entry.path, str(error))
            self._driver = None
            self._state.retire(entry.run_id)

    def excuse(self) -> None:
        """The SuperLink is restarted on purpose, which says nothing about the run."""
        if self._driver is not None:
            self._driver.excuse()
