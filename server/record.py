"""Keeps in a run's summary how each attempt at it ended."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from frugalfed.core.errors import FrugalfedError, WaitingForApproval, WaitingForLabels
from frugalfed.results.run_folder import RunFolder, installed_versions


@contextmanager
def recorded(folder: RunFolder, retried: bool = False) -> Iterator[None]:
    """Be the folder's writer, and leave in its summary why the block ended early.

    `retried` says that a new attempt will follow anything but an error that we can explain.
    """
    with folder.writing():
        folder.update_summary(status="running", error=None, exit_status=None)
        if folder.versions != installed_versions():
            folder.append_log(
                "Warning: package versions have changed since this run began, "
                "so its result may differ from an unbroken run's."
            )
        try:
            yield
        except WaitingForApproval:
            folder.update_summary(status="waiting")
            raise
        except WaitingForLabels:
            raise
        except FrugalfedError as error:
            folder.update_summary(status="failed", error=str(error), exit_status=error.exit_status)
            raise
        except BaseException as error:
            failed = isinstance(error, Exception)
            with suppress(OSError):  # a full disk may be the very cause
                if retried and failed:
                    folder.append_log(f"The server's process failed with {error!r}.")
                elif failed:
                    folder.update_summary(status="failed", error=repr(error), exit_status=1)
                elif not retried:
                    folder.update_summary(status="stopped")
            raise
