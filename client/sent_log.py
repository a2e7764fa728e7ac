"""A site's own record of everything that it has sent."""

import hashlib
import json
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from frugalfed.protocol.messages import SUMS, Packet, SumTask

SENT_FILE = "sent.jsonl"
MOST_VALUES = 1000  # of a term that is written out; the hash covers the others


def logging_replies(answer: Callable[[Packet], Packet], folder: Path) -> Callable[[Packet], Packet]:
    """Write each reply down before it leaves; if that fails, it does not leave."""

    def logged(task: Packet) -> Packet:
        reply, asked = answer(task), json.loads(task.header)
        line = {
            "at": datetime.now(UTC).isoformat(timespec="seconds"),
            "run": asked.get("run", {}).get("id"),
            **{key: asked[key] for key in ("cycle", "round") if key in asked},
            "header": json.loads(reply.header),
            "sums": _small_sums(task, reply),
            "arrays": {
                name: {"shape": array.shape, "sha256": hashlib.sha256(array.data).hexdigest()}
                for name, array in (reply.arrays or {}).items()
            },
        }
        with (folder / SENT_FILE).open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")
        return reply

    return logged


def _small_sums(task: Packet, reply: Packet) -> dict[str, Any]:
    if SUMS not in (reply.arrays or ()) or not isinstance(asked := task.parse(), SumTask):
        return {}
    sent = reply.sums(asked.terms)
    return {name: each.tolist() for name, each in sent.items() if each.size <= MOST_VALUES}
