"""What the operator is shown of the output of the SuperLink and the processes that it starts."""

import re
from collections.abc import Iterable, Iterator

# What Flower reports as errors when a site is turned away, or a run or the SuperLink is stopped.
ROUTINE = (
    *("Fleet/ActivateNode", "Fleet/DeactivateNode", "Run is finished", "Cannot stop run"),
    *("task-token authentication", "Connection attempt failed"),
)
_TRACEBACK = "Traceback (most recent call last)"
_CHAINED = ("The above exception was the direct cause", "During handling of the above exception")
_NO_CONNECTION = re.compile(r"(httpx|httpcore|ssl)\.\w+|Connection\w*Error|BrokenPipeError")


def is_routine(line: str) -> bool:
    return any(sign in line for sign in ROUTINE)


def without_lost_connections(lines: Iterable[str]) -> Iterator[str]:
    """Leave out each traceback that says only that one of Flower's processes has lost another.

    They do whenever the certificate is not valid or the SuperLink ends, and the server says that
    in its own words.
    """
    held: list[str] = []
    for line in lines:
        if _TRACEBACK in line or (held and line.startswith(" ")):
            held.append(line)
        elif held:  # this line names the error
            if not _NO_CONNECTION.match(line):
                yield from (*held, line)
            held = []
        elif line.strip() and not line.startswith(_CHAINED):
            yield line
