"""Which sites are connected, and when each was last seen, which outlasts the SuperLink."""

import json
import math
import time
from contextlib import suppress
from datetime import UTC, datetime

from frugalfed.core.errors import InputError
from frugalfed.core.files import write_json
from frugalfed.deploy.server_state import ServerState
from frugalfed.flower.own_link import OwnLink

NOTE_SECONDS = 10


def connections(state: ServerState) -> dict[str, bool]:
    """Whether each site is connected. Empty without keys, or while the SuperLink restarts."""
    try:
        nodes = json.loads(state.nodes_file.read_bytes())
        states = OwnLink(state.flower_home).states()
    except (InputError, FileNotFoundError):
        return {}
    return {name: states[node] == "online" for name, node in nodes.items() if node in states}


def last_seen(state: ServerState) -> dict[str, str]:
    try:
        return dict(json.loads(state.seen_file.read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Presence:
    def __init__(self, state: ServerState) -> None:
        self._state = state
        self._noted_at = -math.inf

    def note(self) -> None:
        if time.monotonic() - self._noted_at < NOTE_SECONDS:
            return
        self._noted_at = time.monotonic()
        if seen := {name: timestamp() for name, up in connections(self._state).items() if up}:
            with suppress(OSError):  # a full disk need not stop the server
                write_json(self._state.seen_file, last_seen(self._state) | seen)
