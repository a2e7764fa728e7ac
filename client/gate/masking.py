"""A site's side of a secure sum. One mask on two inputs would give away their difference."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import save

from frugalfed.client.gate.keys import KeyFile, Masked
from frugalfed.client.local_run import Lacking
from frugalfed.client.summing import Part
from frugalfed.core.errors import Refusal
from frugalfed.core.files import write_bytes
from frugalfed.nn.blueprint import read_tensors
from frugalfed.protocol import fixed_point, masks, messages
from frugalfed.protocol.messages import Packet, SumTask
from frugalfed.protocol.roster import FEWEST_SITES, Member, Roster, fingerprint
from frugalfed.protocol.sums import Unfit


class Masker:
    """Keeps its last reply of each kind in `replies`, and never computes a step twice."""

    def __init__(self, keys: KeyFile, replies: Path) -> None:
        self._keys, self._replies = keys, replies

    def member(self, name: str) -> Member:
        with self._keys.opened() as keys:
            return Member(name=name, key=keys.public)

    def answer(self, task: SumTask, packet: Packet, compute: Callable[[], Part]) -> Packet:
        roster, kind, context = task.run.roster, packet.kind, masks.context(task, packet)
        asked = hashlib.sha256(context + repr(getattr(task, "accepted", None)).encode()).hexdigest()
        with self._keys.opened() as keys:
            _check_roster(roster, keys.public)
            past = keys.runs[task.run.id] = self._so_far(task, kind, keys.runs.get(task.run.id))
            if past.steps.get(kind) == task.step:
                return self._saved(task, kind, asked)
            if (part := compute()).models:
                raise Refusal("A task of a secure run asked for the site's own model.")
            try:
                words = fixed_point.encode(task.terms, part.arrays, len(roster))
            except Unfit as problem:
                raise Refusal(f"For a secure sum, {problem}. Lower train.lr.") from None
            masks.mask(words, keys.key, roster, context)
            header = part.header.model_dump_json()
            write_bytes(self._file(kind), save(words, {"asked": asked, "header": header}))
            past.steps[kind] = task.step
            self._keys.write(keys)
        return Packet(header, messages.sums_record(fixed_point.words(task.terms), words))

    def finish(self) -> None:
        """The record stays, so no step of the run can be asked for again."""
        shutil.rmtree(self._replies, ignore_errors=True)

    def _so_far(self, task: SumTask, kind: str, past: Masked | None) -> Masked:
        roster = fingerprint(task.run.roster)
        if past is not None and past.roster != roster:
            raise Refusal("The roster has changed since this run began. That takes a new run.")
        if past is None or task.attempt > past.attempt:
            return Masked(roster=roster, attempt=task.attempt)
        if task.attempt == past.attempt and not all(self._file(k).exists() for k in past.steps):
            raise Lacking("restart")  # they were erased with a patient
        if (task.attempt, task.step) < (past.attempt, past.steps.get(kind, 0)):
            raise Refusal(
                "It has answered a later step of this secure run, and never goes back. "
                "Restore the run's latest checkpoint, or start a new run."
            )
        return past

    def _saved(self, task: SumTask, kind: str, asked: str) -> Packet:
        try:
            words, metadata = read_tensors(self._file(kind))
        except SafetensorError:
            raise Lacking("restart") from None
        if metadata["asked"] != asked:
            raise Refusal(
                "It has answered another task for this step of a secure run, and never masks "
                "two. Restore the run as it was, or start a new one."
            )
        return Packet(
            metadata["header"], messages.sums_record(fixed_point.words(task.terms), words)
        )

    def _file(self, kind: str) -> Path:
        return self._replies / f"{kind}.safetensors"


def _check_roster(roster: Roster, own: str) -> None:
    keys, names = {member.key for member in roster}, {member.name for member in roster}
    if not len(keys) == len(names) == len(roster) >= FEWEST_SITES:
        raise Refusal(f"Secure sums need {FEWEST_SITES} or more sites, each with a key of its own.")
    if own not in keys:
        raise Refusal(
            "Its masking key is not in the run's roster. A site makes a new key if its folder was "
            "copied or restored, and that takes a new run."
        )
