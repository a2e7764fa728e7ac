"""`site audit`: what each run asked and got, by the site's log, and whether that is whole."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from frugalfed.client.sent_log import SENT_FILE, line_hash

# By the kind of task: what its reply holds. The log of 0.1.0 has only the kind of reply.
SENT = {
    "greeting": "Its name, its version and its public keys",
    "hello": "Its name, classes or findings, parts, kind of processor and number of problems",
    "glance": "Its version, its approval, and then its stage, its labels done and owed, and its "
    "progress with features",
    "request": "How many labels were requested, are open, and are in",
    "count": "Its number of patients, with noise",
    "pin": "Its numbers of images, weakly labelled ones too, and its labels per class",
    "train": "The result of a round of training",
    "evaluate": "Tables of how often the model was right on held-out images",
}
SENT_PRIVATELY = SENT | {
    "hello": "Its name, classes or findings, parts and kind of processor",
    "glance": "Its version, its approval, and then its stage: computing, labelling or done",
    "request": "Whether your experts have finished",
    "pin": "Its numbers of patients, in all and per class, with noise",
    "train": "A sum over its patients, with noise",
    "evaluate": "How often the model was right on held-out patients, per class, with noise",
}
OLD_KINDS = {
    "introduction": "hello",
    "requested": "request",
    "holdings": "pin",
    "trained": "train",
    "evaluated": "evaluate",
}
MASKED = ("count", "pin", "train", "evaluate")


def printable(text: object) -> str:
    """A server's text, without what could steer a terminal."""
    return "".join(c if c.isprintable() else " " for c in str(text))


@dataclass
class RunAudit:
    id: str
    first: str
    last: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    sent: Counter[str] = field(default_factory=Counter)  # replies, by the kind of task
    masked: Counter[str] = field(default_factory=Counter)
    refused: Counter[str] = field(default_factory=Counter)  # by reason
    requested: dict[int, int] = field(default_factory=dict)  # labels, by cycle
    bytes: int = 0
    epsilon: float | None = None

    def add(self, line: dict[str, Any]) -> None:
        header, self.last = line["header"], line["at"]
        self.settings |= {k: line[k] for k in ("name", "strategy", "query", "model") if k in line}
        self.epsilon = line.get("epsilon")
        self.bytes += sum(array.get("bytes", 0) for array in line["arrays"].values())
        kind = line.get("asked") or OLD_KINDS.get(header["kind"])
        if kind == "hello" and not header.get("classes", True):
            kind = "greeting"
        if header["kind"] == "failure":
            self.refused[header["reason"]] += 1
        elif header["kind"] != "needs" and kind in SENT:
            self.sent[kind] += 1
            self.masked[kind] += bool(line.get("secure")) and kind in MASKED
        if header["kind"] == "requested":
            self.requested[line["cycle"]] = header["count"]

    def lines(self) -> Iterator[str]:
        name = self.settings.get("name", "from frugalfed 0.1.0")
        yield f"Run {name} ({self.id[:8]}), from {_time(self.first)} to {_time(self.last)} UTC"
        if self.settings:
            used = "the strategy {strategy}, the query {query} and the model {model}"
            yield f"  It used {used.format(**self.settings)}."
        about, texts = ("about ", SENT_PRIVATELY) if self.epsilon else ("", SENT)
        if self.epsilon:
            yield f"  It asked for differential privacy per patient, at epsilon {self.epsilon}."
        yield f"  It asked your experts for {about}{sum(self.requested.values())} labels."
        yield "  This site sent:" if self.sent else "  This site sent it nothing but refusals."
        for kind in (kind for kind in SENT if self.sent[kind]):
            count, masked = self.sent[kind], self.masked[kind]
            how = "" if kind not in MASKED else ", masked" if masked == count else ", not masked"
            how = ", with the classes masked" if kind == "pin" and masked == count else how
            yield f"    {texts[kind]} ({_times(count)}{how})"
        if self.bytes:
            yield f"  Its numbers came to {self.bytes / 1e6:,.2f} MB."
        for reason, count in self.refused.items():
            yield f"  Not answered, {_times(count)}: {reason}"


@dataclass
class Audit:
    runs: dict[str, RunAudit] = field(default_factory=dict)
    lines: int = 0
    unchained: int = 0  # the first lines, from 0.1.0
    cut_short: list[int] = field(default_factory=list)  # by a crash, so their replies never left
    broken: list[int] = field(default_factory=list)  # lines that do not follow from the one before
    head: str = line_hash(b"")

    def verdict(self) -> Iterator[str]:
        if self.broken:
            numbers = ", ".join(map(str, self.broken[:10]))
            yield f"Something in the log is altered or missing, just before line {numbers}."
        else:
            yield f"The log's {self.lines:,} lines follow from each other, as they were written."
        if self.unchained:
            yield f"Its first {self.unchained:,} lines are from 0.1.0, and cannot be checked."
        if self.cut_short:
            numbers = ", ".join(map(str, self.cut_short[:10]))
            yield f"These lines cannot be read, as after a crash: {numbers}."
        yield f"Its seal is {self.head[:32]}. Keep it elsewhere, for `site audit --seal` to check."


def audit(site: Path) -> tuple[Audit, set[str]]:
    """Also the seals that the log has had since its last break."""
    found, chained = Audit(), False
    seals: set[str] = set()
    if not (site / SENT_FILE).exists():
        return found, seals
    with (site / SENT_FILE).open("rb") as file:
        for found.lines, text in enumerate(file, 1):
            try:
                line = json.loads(text)
                run = str(line["run"])
                found.runs.setdefault(run, RunAudit(run, line["at"])).add(line)
            except (ValueError, KeyError, TypeError, AttributeError):
                found.cut_short.append(found.lines)
            else:
                chained = chained or "previous" in line
                found.unchained += not chained
                if chained and line.get("previous") != found.head:
                    found.broken.append(found.lines)
                    seals.clear()
            found.head = line_hash(text)
            seals.add(found.head[:32])
    return found, seals


def _time(stamp: str) -> str:
    return stamp[:16].replace("T", " ")


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"
