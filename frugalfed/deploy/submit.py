"""Has a run folder run on a SuperLink of this machine, and waits for it to end."""

import time
from pathlib import Path

from frugalfed.aggregate.choice import aggregator_for
from frugalfed.core.errors import FrugalfedError, InputError, choices
from frugalfed.core.settings import ALL_SITES, Settings
from frugalfed.deploy.driver import STOP_SECONDS, Driver
from frugalfed.deploy.server_state import ServerState
from frugalfed.flower.commands import Control
from frugalfed.protocol.membership import Record, is_federation
from frugalfed.results.run_folder import RunFolder

POLL_SECONDS = 0.5


def check_superlink(settings: Settings) -> None:
    superlink, count = settings.superlink or "", settings.site_count
    if not is_federation(superlink):
        try:
            Control(superlink).check()
        except InputError as error:
            raise InputError(
                f"{error} Give a federation's folder, or check that the SuperLink runs and that "
                f"Flower's config.toml has a [superlink.{superlink}] with its address."
            ) from None
    else:
        known = Record.of(Path(superlink)).sites
        for name in set(settings.sites) - {ALL_SITES, *known}:
            raise InputError(f"{name} is no site of {superlink}. {choices(name, known)}")
        if not ServerState(Path(superlink)).is_serving():
            raise InputError(
                f"Nothing serves {superlink}. Start `frugalfed federation start` on it."
            )
        if not settings.sites and count != len(known):
            raise InputError(
                f"The federation has {len(known)} sites. Set partition.sites={len(known)}."
            )
        count = len(known) if settings.sites == (ALL_SITES,) else count
    aggregator_for(settings).check(count)
    if (settings.quorum or 0) > count:
        raise InputError(f"The run has {count} sites. Set quorum={count} or less.")


def submit(folder: RunFolder, superlink: str) -> None:
    """If the run is going already, this follows it. Ctrl-C stops it."""
    if not folder.is_running():
        with folder.writing():
            folder.update_summary(status="new", error=None, exit_status=None)
    if is_federation(superlink):
        _leave_to_server(folder, ServerState(Path(superlink)))
    else:
        _drive(Driver(folder), Control(superlink))
    summary = folder.summary()
    if summary.status != "finished":
        bad_input = summary.exit_status == InputError.exit_status
        raise (InputError if bad_input else FrugalfedError)(summary.error or "The run was stopped.")


def _leave_to_server(folder: RunFolder, state: ServerState) -> None:
    """The server keeps the run going, whatever becomes of this process."""
    state.submit(folder)
    if not folder.is_running() and any(entry.run_id != folder.id for entry in state.wanted()):
        folder.append_log("This run starts once the others have ended, or are waiting.")
    try:
        while any(entry.run_id == folder.id for entry in state.wanted()):
            time.sleep(POLL_SECONDS)
    except KeyboardInterrupt:
        state.retire(folder.id)
        deadline = time.monotonic() + STOP_SECONDS
        while folder.is_running() and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        raise


def _drive(driver: Driver, control: Control) -> None:
    try:
        while not driver.step(control):
            time.sleep(POLL_SECONDS)
    finally:
        if driver.folder.summary().status not in ("finished", "failed"):
            driver.stop(control)
