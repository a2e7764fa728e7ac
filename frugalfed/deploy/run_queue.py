"""The server's runs. They take turns, since a site does one task at a time.

A run that waits for people or for a site gives way, and later goes on beside the others.
"""

import logging

from frugalfed.core.errors import InputError
from frugalfed.deploy.driver import Driver
from frugalfed.deploy.events import Events
from frugalfed.deploy.server_state import Entry, ServerState
from frugalfed.flower.commands import Control
from frugalfed.results.absences import awaited_by
from frugalfed.results.run_folder import RunFolder

log = logging.getLogger(__name__)


class RunQueue:
    """Outlasts the SuperLink, so that a run which keeps taking that down is given up too."""

    def __init__(self, state: ServerState, events: Events) -> None:
        self._state = state
        self._events = events
        self._drivers: dict[str, Driver] = {}  # of the runs that have had their turn, by id

    def step(self, control: Control) -> None:
        wanted = self._state.wanted()
        for run_id in self._drivers.keys() - {entry.run_id for entry in wanted}:
            driver = self._drivers.pop(run_id)
            driver.stop(control)
            log.info("Stopped %s", driver.folder.path)
        all_wait = True
        for entry in sorted(wanted, key=lambda entry: entry.run_id not in self._drivers):
            if all_wait or entry.run_id in self._drivers:
                all_wait &= self._advance(entry, control)

    def excuse(self) -> None:
        """The SuperLink is restarted on purpose, which says nothing about the runs."""
        for driver in self._drivers.values():
            driver.excuse()

    def _advance(self, entry: Entry, control: Control) -> bool:
        """Start that run or keep it going, and return whether it is waiting."""
        try:
            if entry.run_id not in self._drivers:
                self._drivers[entry.run_id] = Driver(RunFolder(entry.path))
                log.info("Running %s", entry.path)
            driver = self._drivers[entry.run_id]
            if not driver.step(control):
                self._events.watch(driver.folder)
                return _is_waiting(driver.folder)
            self._events.ended(driver.folder)
        except (InputError, FileNotFoundError, PermissionError) as error:  # its folder's fault
            self._events.failed(entry.path, str(error))
        self._drivers.pop(entry.run_id, None)
        self._state.retire(entry.run_id)
        return False


def _is_waiting(folder: RunFolder) -> bool:
    return folder.is_running() and (
        folder.summary().status == "waiting" or bool(awaited_by(folder))
    )
