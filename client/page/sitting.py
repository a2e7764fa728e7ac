"""One person's work on the page: the changes that their browser sends, and what they come to."""

import hashlib
import json
import secrets
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field

from frugalfed.client.page.guard import Refused
from frugalfed.client.page.views import View
from frugalfed.client.site.config import SiteConfig
from frugalfed.client.store import answers, batches, erasure, images, labels, marks, page_answers
from frugalfed.client.store.database import now, timestamp
from frugalfed.client.store.page_answers import PageAnswer
from frugalfed.targets.labels import JOINER, NONE, Findings

SITTING_MS = 12 * 3600 * 1000  # how far back the strip reaches
NOT_ASKED = "The site does not ask about this image."

Id = Annotated[str, Field(min_length=1, max_length=100)]
Count = Annotated[int, Field(ge=0, lt=2**63)]


class Change(BaseModel):
    """An answer, or with `undoes` the taking back of one."""

    image: Id
    id: Id = Field(default_factory=lambda: secrets.token_hex(16))
    label: str | None = None  # None is "cannot tell"
    asked: Annotated[list[str], Field(min_length=1)] | None = None  # the findings that were shown
    saw_guess: bool = False
    grid: bool = False
    note: Annotated[str, Field(max_length=2000)] | None = None
    at: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None  # as from `clock`
    undoes: Id | None = None
    # What the browser knew when the answer was given, which may be long before it arrives.
    splits: Count = 0  # how many classes had been split
    heard: Count | None = None  # the history's last row
    replaces: Id | None = None  # this person's answer to the image


class Cursor(BaseModel):
    """How far a browser has followed the history, and a hash of all else that its copy rests on."""

    number: Count = 0
    mark: str = ""


def clock() -> float:
    """Milliseconds since 1970, as a browser counts."""
    return time.time() * 1000


def _timestamp(milliseconds: float) -> str:
    return timestamp(datetime.fromtimestamp(milliseconds / 1000, UTC))


@dataclass(frozen=True)
class Sitting:
    """Lasts for one transaction."""

    db: sqlite3.Connection
    config: SiteConfig
    view: View
    who: str

    def opens(self, image: str) -> bool:
        return self.view.opens(self.db, self.config, self.who, image)

    def has_answered(self, image: str) -> bool:
        own = page_answers.about(self.db, self.who, image)
        return any(each.stands and each.in_review == self.view.is_review for each in own)

    def apply(self, change: Change) -> None:
        """Record a change. Doing so again changes nothing, whatever has come in between."""
        if change.undoes is not None:
            page_answers.undo(self.db, self.who, change.image, change.undoes)
            return
        earlier = page_answers.about(self.db, self.who, change.image)
        if any(each.page_id == change.id for each in earlier):
            return
        if not self.opens(change.image):
            raise Refused(404, NOT_ASKED)
        if change.grid and images.is_held_out(self.db, change.image):
            raise Refused(400, "An image of the grid has to be answered singly.")
        if self.config.findings:
            label, asked = self._findings_meant(change)
        else:
            label = None if change.label is None else self._class_meant(change.label, change.splits)
            asked = None
        _refuse_if_overtaken(change, label, asked, earlier)
        at = now() if change.at is None else _timestamp(min(change.at, clock()))
        answer = answers.Answer(
            image=change.image,
            label=label,
            who=self.who,
            source=self._source(change, at),
            at=at,
            page_id=change.id,
            note=(change.note or "").strip() or None,
            asked=asked,
        )
        answers.record(self.db, answer)

    def _class_meant(self, chosen: str, splits_known: int) -> str:
        """Today's name for a class or a finding that was chosen."""
        name = self.config.class_named(chosen)
        split_since = page_answers.splits(self.db)[splits_known:]
        if chosen in split_since or (name and name in map(self.config.class_named, split_since)):
            raise Refused(409, _was_split(chosen))
        if name is None:
            raise Refused(400, _is_no_class(chosen))
        return name

    def _findings_meant(self, change: Change) -> tuple[str | None, tuple[str, ...] | None]:
        """The label in today's names, and the findings that it is about unless that is all.

        It says nothing of a finding that was added after the reader saw the list.
        """
        chosen = Findings.from_text(change.label or NONE)
        named = sorted(chosen.present | chosen.unsure)
        for name in named:
            self._class_meant(name, change.splits)
        shown = change.asked or self.config.classes
        if len(shown) == 1 and not named and shown[0] not in self.config.classes:
            # That one of several merged findings is absent does not tell that all are.
            raise Refused(409, f"The finding {shown[0]} has been changed.")
        given = marks.of_label(change.label, list(dict.fromkeys([*shown, *named])))
        said = self._vocabulary.marks_today(marks.packed(given), None)
        if not said:
            raise Refused(400, _is_no_class(shown[0]))
        if len(said) == len(self.config.classes):
            return marks.as_label(said, self.config.classes), None
        return str(Findings.from_row(list(said.values()), list(said))), tuple(said)

    @property
    def _vocabulary(self) -> marks.Vocabulary:
        return marks.Vocabulary(self.config.spellings, self.config.classes)

    def _source(self, change: Change, at: str) -> str:
        if self.view.is_review:
            source = page_answers.IN_REVIEW
        else:
            source = page_answers.IN_GRID if change.grid else page_answers.SINGLY
        if change.saw_guess or page_answers.saw_guess(self.db, self.who, change.image, at):
            source += page_answers.AFTER_GUESS
        return source

    def news(self, cursor: Cursor) -> dict[str, Any]:
        """This sitting's answers that may have changed since the cursor; `whole` if that is all."""
        whole = cursor != self._cursor(cursor.number)
        start = clock() - SITTING_MS
        recent = page_answers.since(self.db, self.who, _timestamp(start))
        own = [each for each in recent if each.in_review == self.view.is_review]
        if not whole:
            touched = page_answers.touched_after(self.db, cursor.number)
            own = [each for each in own if each.image in touched]
        disputes = labels.disputes(self.db) if own else {}
        return {
            "sitting": [self._entry(each, disputes.get(each.image)) for each in own],
            "whole": whole,
            "start": start,
            "cursor": self._cursor(page_answers.last_number(self.db)),
            "splits": len(page_answers.splits(self.db)),
        }

    def _cursor(self, number: int) -> Cursor:
        basis = [
            page_answers.time_of(self.db, number),  # which differs once a backup is restored
            erasure.done(self.db),
            batches.current(self.db)[-1:],
            self.config.model_dump(mode="json", include={"classes", "aliases", "guide"}),
        ]
        return Cursor(number=number, mark=hashlib.sha256(json.dumps(basis).encode()).hexdigest())

    def _entry(self, answer: PageAnswer, dispute: labels.Dispute | None) -> dict[str, Any]:
        return self._said(answer) | {
            "id": answer.page_id,
            "number": answer.number,
            "image": answer.image,
            "note": answer.note,
            "grid": answer.source.startswith(page_answers.IN_GRID),
            "at": datetime.fromisoformat(answer.at).timestamp() * 1000,
            "batch": None if answer.in_review else answer.batch,
            "undone": bool(answer.undone),
            "dispute": dispute and f"{dispute.views}. {dispute.outcome}",
        }

    def _said(self, answer: PageAnswer) -> dict[str, Any]:
        """An answer in today's names. `void` is why it does not count, if it does not."""
        if self.config.findings:
            said = self._vocabulary.marks_today(answer.marks, answer.label)
            void = None if said else "Its finding has been split, merged or removed."
            label = marks.as_label(said, list(said)) if said else answer.label
            return {"label": label, "asked": list(said), "void": void}
        name = answer.label and self.config.class_named(answer.label)
        void = None
        if answer.set_aside:
            void = "It was set aside when a class was split."
        elif answer.label and name is None:
            void = _is_no_class(answer.label)
        return {"label": name or answer.label, "void": void}


def _refuse_if_overtaken(
    change: Change, label: str | None, asked: Sequence[str] | None, earlier: list[PageAnswer]
) -> None:
    """An answer must not replace one that its browser did not know of."""
    standing = [each for each in earlier if each.stands]
    if change.heard is None or not standing:
        return
    last = standing[-1]
    is_unheard = last.number > change.heard and change.replaces != last.page_id
    are_apart = asked and last.asked and set(asked).isdisjoint(last.asked.split(JOINER))
    if is_unheard and not are_apart and label != last.label:
        raise Refused(409, "Another tab has answered this image in your name meanwhile.")


def _was_split(name: str) -> str:
    return f"The class {name} has been split."


def _is_no_class(name: str) -> str:
    return f"{name} is no class of this site."
