"""How far a site's worker is with a long job, such as features, for other threads and processes."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pydantic import ValidationError

from frugalfed.core.errors import InputError
from frugalfed.core.files import is_locked, locked, write_bytes
from frugalfed.core.settings import Params

FILE = ".activity.json"
LOCK_FILE = ".activity.lock"  # so that a worker that was killed is not shown as working
WRITE_SECONDS = 1.0


class Activity(Params):
    run: str  # its id
    doing: str
    done: int
    total: int


def of(site: Path) -> Activity | None:
    """None if the worker has no long job."""
    try:
        found = Activity.model_validate_json((site / FILE).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
    return found if is_locked(site / LOCK_FILE) else None


@contextmanager
def recording(site: Path, run: str, doing: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes how many are done so far. No failure here stops the job."""
    written_at = 0.0

    def record(done: int) -> None:
        nonlocal written_at
        if time.monotonic() - written_at >= WRITE_SECONDS:
            written_at = time.monotonic()
            activity = Activity(run=run, doing=doing, done=done, total=total)
            with suppress(OSError):
                write_bytes(site / FILE, activity.model_dump_json().encode())

    with ExitStack() as stack:
        with suppress(InputError, OSError):
            stack.enter_context(locked(site / LOCK_FILE, "Another worker has it."))
        stack.callback((site / FILE).unlink, missing_ok=True)
        record(0)
        yield record
