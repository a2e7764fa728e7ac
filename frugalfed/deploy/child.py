"""A supervised process, which ends with its supervisor even if that is killed."""

import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from frugalfed.flower.commands import environment

LAUNCHER = Path(__file__).with_name("launch.py")
GRACE_SECONDS = 8


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Child:
    def __init__(
        self,
        command: Sequence[str | Path | int],
        variables: Mapping[str, str] | None = None,
        output: int | None = None,
    ) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", LAUNCHER, str(os.getpid()), *map(str, command)],
            env=environment(**variables or {}),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output and subprocess.STDOUT,
            start_new_session=True,
        )

    def alive(self) -> bool:
        return self.process.poll() is None

    def lines(self) -> Iterator[str]:
        """Its piped output until it ends, even if its children keep the pipe open."""
        assert self.process.stdout is not None
        pipe, rest = self.process.stdout, b""
        with pipe:
            while (ready := select.select([pipe], [], [], 0.5)[0]) or self.alive():
                if ready and not (chunk := os.read(pipe.fileno(), 2**16)):
                    return
                *whole, rest = (rest + chunk if ready else rest).split(b"\n")
                yield from (line.decode(errors="replace") for line in whole)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Ask it to end, and then end whatever is left of it and its children."""
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(GRACE_SECONDS)
        # macOS gives the second error for a group in which only ended processes are left.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
