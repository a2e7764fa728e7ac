"""Runs a run folder on a SuperLink of this machine, and waits for it to end."""

import time
from contextlib import suppress

from frugalfed.core.errors import FrugalfedError, InputError
from frugalfed.core.run_folder import RunFolder
from frugalfed.deploy import flower_cli

FOLDER_POLL_SECONDS = 0.5
FLOWER_POLL_SECONDS = 15  # each look starts a Python process


def submit(folder: RunFolder, superlink: str) -> None:
    with folder.writing():
        folder.update_summary(status="new", error=None, exit_status=None)
    run_id = flower_cli.start_run(superlink, folder.path)
    try:
        _wait(folder, superlink, run_id)
    except KeyboardInterrupt:
        with suppress(FrugalfedError):
            flower_cli.stop_run(superlink, run_id)
        raise


def _wait(folder: RunFolder, superlink: str, run_id: str) -> None:
    looked_at, status = time.monotonic(), "running"
    while (summary := folder.summary()).status != "finished":
        if summary.status == "failed":
            bad_input = summary.exit_status == InputError.exit_status
            raise (InputError if bad_input else FrugalfedError)(summary.error)
        if status.startswith("finished"):
            raise FrugalfedError(
                f"Flower's run {run_id} ended early ({status}). `flwr log {run_id} {superlink}` "
                f"says why. The SuperLink must run on this machine, able to write {folder.path}."
            )
        time.sleep(FOLDER_POLL_SECONDS)
        if time.monotonic() - looked_at > FLOWER_POLL_SECONDS:
            try:
                looked_at, status = time.monotonic(), flower_cli.run_status(superlink, run_id)
            except InputError as error:
                raise FrugalfedError(f"The SuperLink went away. {error}") from None
