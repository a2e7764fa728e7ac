"""Errors that end a command with one message and no traceback."""

import difflib
import errno
from collections.abc import Iterable, Sequence

PROBLEMS_SHOWN = 20

_NO_MEMORY = "There is too little memory. Free some, or lower dataset.size or train.batch_size."
_TROUBLES = {
    errno.ENOSPC: "The disk is full. Free some space, and try again.",
    errno.EDQUOT: "This user's share of the disk is used up. Free some space, and try again.",
    errno.EFBIG: "The disk takes no file of that size. Raise its limit, or use another disk.",
    errno.EROFS: "The disk is read-only. Mount it for writing, or work on a copy of the folder.",
    errno.EACCES: "This user is not allowed to use a file or folder. Check its permissions.",
    errno.EPERM: "This user is not allowed to use a file or folder. Check its permissions.",
    errno.EIO: "The disk or network share failed. Check it, and try again.",
    errno.ESTALE: "The network share was lost. Mount it again.",
    errno.EMFILE: "Too many files are open. Raise the limit with `ulimit -n`.",
    errno.ENOMEM: _NO_MEMORY,
}


class FrugalfedError(Exception):
    """Something went wrong that the message explains in full."""

    exit_status = 1


class InputError(FrugalfedError):
    """The user's input is wrong; the message names it and gives the fix."""

    exit_status = 2


class Refusal(InputError):
    """Bad input found at a site, worded without paths so that the server may be told."""


class Unapproved(Refusal):
    """A site answers once its people have approved the run."""


class WaitingForLabels(FrugalfedError):
    """The run has stopped until people answer its requests; resuming goes on."""

    exit_status = 3


class WaitingForApproval(WaitingForLabels):
    """The same, until sites approve the run."""


def machine_trouble(error: BaseException) -> str | None:
    """The cause and the fix if the disk or the memory is at fault. It names no file."""
    # PyTorch has no type of its own for this on a processor.
    no_tensor = isinstance(error, RuntimeError) and "can't allocate memory" in str(error)
    if no_tensor or isinstance(error, MemoryError):
        return _NO_MEMORY
    return _TROUBLES.get(error.errno or 0) if isinstance(error, OSError) else None


def explained(error: BaseException) -> str | None:
    """A message that needs no traceback, or None if the fault may be the program's."""
    if isinstance(error, FrugalfedError):
        return str(error)
    trouble = machine_trouble(error)
    if trouble and isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {trouble}"
    return trouble


def choices(wrong: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest match, then all of them."""
    names = sorted(known)
    nearest = difflib.get_close_matches(wrong, names, n=1)
    hint = f"Did you mean {nearest[0]}? " if nearest else ""
    return f"{hint}Choose from: {', '.join(names)}."


def first_problems(problems: Sequence[str], rest: str = "") -> list[str]:
    """A message's lines. `rest` says where the others can be seen."""
    more = len(problems) - PROBLEMS_SHOWN
    return [*problems[:PROBLEMS_SHOWN], *[f"... and {more:,} more{rest}."] * (more > 0)]
