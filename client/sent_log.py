"""A site's own record of what it was asked and what it sent. Each line has the last one's hash."""

import fcntl
import hashlib
import json
import os
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from frugalfed.protocol.messages import SUMS, Packet, SumTask

SENT_FILE = "sent.jsonl"
PRIVACY_KEYS = ("epsilon", "delta", "renewed_after")
MOST_VALUES = 1000  # of a term that is written out; the hash covers the others


def logging_replies(answer: Callable[[Packet], Packet], folder: Path) -> Callable[[Packet], Packet]:
    """Write each reply down before it leaves; if that fails, it does not leave.

    A glance comes every few seconds, so its reply is written only if it differs from the last.
    """
    glanced: dict[str | None, str] = {}

    def logged(task: Packet) -> Packet:
        reply, asked = answer(task), json.loads(task.header)
        is_glance = asked.get("kind") == "glance"
        if is_glance and glanced.get(task.run_id) == reply.header:
            return reply
        run = asked.get("run", {})
        settings = run.get("settings", {})
        line = {
            "at": datetime.now(UTC).isoformat(timespec="seconds"),
            "run": run.get("id"),
            "asked": asked.get("kind"),
            **{key: asked[key] for key in ("cycle", "round", "objective") if key in asked},
            **{key: settings.get(key) for key in ("name", "secure")},
            **{key: settings.get("privacy", {}).get(key) for key in PRIVACY_KEYS},
            **{key: settings.get(key, {}).get("name") for key in ("strategy", "query", "model")},
            "header": json.loads(reply.header),
            "sums": {} if settings.get("secure") else _small_sums(task, reply),
            "arrays": {
                name: {
                    "shape": array.shape,
                    "bytes": len(array.data),
                    "sha256": hashlib.sha256(array.data).hexdigest(),
                }
                for name, array in (reply.arrays or {}).items()
            },
        }
        _append(folder / SENT_FILE, line)
        if is_glance:
            glanced[task.run_id] = reply.header
        return reply

    return logged


def line_hash(line: bytes) -> str:
    return hashlib.sha256(line.removesuffix(b"\n")).hexdigest()


def _append(path: Path, line: dict[str, Any]) -> None:
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # a pilot may run beside a deployment
        last = _last_line(file)
        mend = b"" if not last or last.endswith(b"\n") else b"\n"  # a kill cut it short
        file.write(mend + json.dumps(line | {"previous": line_hash(last)}).encode() + b"\n")


def _last_line(file: BinaryIO) -> bytes:
    size, span = file.seek(0, os.SEEK_END), 2**13
    while True:
        start = file.seek(max(0, size - span))
        tail = file.read()
        if (cut := tail.rfind(b"\n", 0, -1)) >= 0 or not start:
            return tail[cut + 1 :]
        span *= 4


def _small_sums(task: Packet, reply: Packet) -> dict[str, Any]:
    if SUMS not in (reply.arrays or ()) or not isinstance(asked := task.parse(), SumTask):
        return {}
    sent = reply.sums(asked.terms)
    return {name: each.tolist() for name, each in sent.items() if each.size <= MOST_VALUES}
