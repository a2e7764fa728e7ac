"""What `resume` tells a run that another process is running, by files in the run's folder."""

import time
from pathlib import Path

from frugalfed.core.errors import InputError
from frugalfed.core.files import write_bytes
from frugalfed.results.absences import awaited_by
from frugalfed.results.run_folder import RunFolder

POLL_SECONDS = 0.1
ANSWER_SECONDS = 90  # longer than it takes to find that a site has died


class ToldToFinish(Exception):
    """By `resume --finish`."""


class ToldToGoFurther(Exception):
    """By `resume --cycles`."""


def obey(folder: RunFolder) -> None:
    """Raise if the run is to leave what it is doing."""
    if _cycles_file(folder).exists():
        raise ToldToGoFurther
    if folder.finish_file.exists() and folder.scoring_id is None and folder.cycle_models():
        raise ToldToFinish


def cycles_asked(folder: RunFolder) -> int | None:
    try:
        return int(_cycles_file(folder).read_text())
    except FileNotFoundError:
        return None


def drop_cycles(folder: RunFolder) -> None:
    _cycles_file(folder).unlink(missing_ok=True)


def hand_over_cycles(folder: RunFolder, total: int) -> bool:
    """Give a deployed run that total. False if it is not running, or ends before it notices."""
    if not folder.is_running():
        return False
    write_bytes(_cycles_file(folder), str(total).encode())
    try:
        while folder.is_running() and cycles_asked(folder):
            time.sleep(POLL_SECONDS)
        return cycles_asked(folder) is None
    finally:
        drop_cycles(folder)


def missing_sites(folder: RunFolder) -> str | None:
    """Why no cycle can train now, if that is for want of a site."""
    if not (awaited := awaited_by(folder)):
        return None
    reasons = " ".join(f"{site}: {reason}" for site, reason in awaited.items())
    return (
        f"It cannot go on without {' and '.join(awaited)}. {reasons} Wait for that, take the site "
        "out by `frugalfed federation revoke`, or end the run by `frugalfed resume --finish`."
    )


def refuse_to_go_on(folder: RunFolder, cycle: int, reason: str) -> None:
    """The run's answer to `go_on_now`."""
    write_bytes(_refusal_file(folder, cycle), reason.encode())
    folder.go_on_file(cycle).unlink(missing_ok=True)


def go_on_now(folder: RunFolder) -> None:
    """Return once a running run has stopped waiting for labels. If it cannot, change nothing."""
    waiting = folder.summary().waiting
    if reason := missing_sites(folder):
        raise InputError(reason)
    if waiting is None:
        raise InputError(f"{folder.path} is running, and waits for no labels.")
    order, refusal = folder.go_on_file(waiting.cycle), _refusal_file(folder, waiting.cycle)
    refusal.unlink(missing_ok=True)
    write_bytes(order, b"")
    give_up_at = time.monotonic() + ANSWER_SECONDS
    try:
        while (now := folder.summary().waiting) is not None and now.cycle == waiting.cycle:
            if refusal.exists():
                raise InputError(refusal.read_text())
            if time.monotonic() > give_up_at:
                raise InputError("It cannot go on now. `frugalfed status` says what it waits for.")
            time.sleep(POLL_SECONDS)
    except BaseException:
        order.unlink(missing_ok=True)
        refusal.unlink(missing_ok=True)
        raise


def _cycles_file(folder: RunFolder) -> Path:
    return folder.path / "checkpoint" / "cycles"


def _refusal_file(folder: RunFolder, cycle: int) -> Path:
    return folder.go_on_file(cycle).with_suffix(".refused")
