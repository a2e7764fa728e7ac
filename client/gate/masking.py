"""A site's side of a secure sum. One mask on two inputs would give away their difference."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import save

from frugalfed.client.gate.keys import KeyFile, RunKey
from frugalfed.client.local_run import Lacking
from frugalfed.client.summing import Part, Unsummable
from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import Refusal
from frugalfed.core.files import write_bytes
from frugalfed.nn.blueprint import read_tensors
from frugalfed.protocol import fixed_point, masks, messages
from frugalfed.protocol.messages import Packet, SumTask
from frugalfed.protocol.roster import FEWEST_SITES, Roster
from frugalfed.protocol.sums import Unfit

log = logging.getLogger(__name__)


class Masker:
    """Keeps its last reply of each kind in `replies`, and never computes a step twice."""

    def __init__(self, key_file: KeyFile, replies: Path) -> None:
        self._key_file = key_file
        self._replies = replies

    def public_key(self) -> str:
        with self._key_file.opened() as key:
            return key.public

    def check(self, roster: Roster) -> None:
        """Refuse a roster that hides nothing. Ask for another if it lacks this site's key."""
        keys = {member.key for member in roster if member.key}
        names = {member.name for member in roster}
        if not len(keys) == len(names) == len(roster) >= FEWEST_SITES:
            raise Refusal(
                f"Secure sums need {FEWEST_SITES} or more sites, each with a key of its own."
            )
        if self.public_key() not in keys:
            raise Lacking("roster")

    def answer(self, task: SumTask, packet: Packet, compute: Callable[[], Part]) -> Packet:
        self.check(task.run.roster)
        kind = packet.kind
        context = masks.context(task, packet)
        asked = hashlib.sha256(context + repr(getattr(task, "accepted", None)).encode()).hexdigest()
        with self._key_file.opened() as key:
            self._advance(key, task, kind)
            # The saved reply counts too, in case an older copy of the key's record is back.
            saved = self._saved(kind)
            if saved is not None and saved[1]["asked"] == asked:
                words, header = saved[0], saved[1]["header"]
            elif key.steps.get(kind) != task.step:
                words, header = _encoded(task, compute)
                masks.mask(words, key.private, task.run.roster, context)
                write_bytes(self._file(kind), save(words, {"asked": asked, "header": header}))
            elif saved is None:
                raise Lacking("restart")
            else:
                raise Refusal(
                    "It has answered another task for this step of a secure run, and never masks "
                    "two. Restore the run as it was, or start a new one."
                )
            key.steps[kind] = task.step
            self._key_file.write(key)
        return Packet(header, messages.sums_record(fixed_point.words(task.terms), words))

    def _advance(self, key: RunKey, task: SumTask, kind: str) -> None:
        """Bring the key's record to the task's attempt. Neither attempts nor steps go back."""
        if task.attempt > key.attempt:
            key.attempt = task.attempt
            key.steps = {}
        elif task.attempt == key.attempt and not all(self._file(k).exists() for k in key.steps):
            raise Lacking("restart")  # they were erased with a patient
        elif (task.attempt, task.step) < (key.attempt, key.steps.get(kind, 0)):
            raise Refusal(
                "It has answered a later step of this secure run, and never goes back. "
                "Restore the run's latest checkpoint, or start a new run."
            )

    def _saved(self, kind: str) -> tuple[NamedArrays, dict[str, str]] | None:
        try:
            return read_tensors(self._file(kind))
        except (FileNotFoundError, SafetensorError):
            return None

    def _file(self, kind: str) -> Path:
        return self._replies / f"{kind}.safetensors"


def _encoded(task: SumTask, compute: Callable[[], Part]) -> tuple[NamedArrays, str]:
    """The site's words and header. If its values do not fit, only the total tells of a failure."""
    try:
        part = compute()
        if part.models:
            raise Refusal("A task of a secure run asked for the site's own model.")
        header = part.header
        words = fixed_point.encode(task.terms, part.arrays, len(task.run.roster))
    except (Unsummable, Unfit) as problem:
        log.error("Its values could not be added to a secure sum: %s", problem)
        header = problem.header if isinstance(problem, Unsummable) else part.header
        words = fixed_point.failed_words(task.terms)
    return words, header.model_dump_json()
