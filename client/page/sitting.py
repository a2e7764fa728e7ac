"""One person's work on the page: the changes that their browser sends, and what they come to."""

import secrets
import sqlite3
import time
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field

from frugalfed.client.store import answers, batches, images, labels, page_answers
from frugalfed.client.store.database import now, timestamp
from frugalfed.client.store.page_answers import SOURCES, PageAnswer

SITTING_MS = 12 * 3600 * 1000  # how far back the strip reaches
NOT_REQUESTED = "No label was requested for this image."

Id = Annotated[str, Field(min_length=1, max_length=100)]


class Change(BaseModel):
    """An answer, or with `undoes` the taking back of one."""

    image: Id
    id: Id = Field(default_factory=lambda: secrets.token_hex(16))
    label: str | None = None  # None is "cannot tell"
    saw_guess: bool = False
    grid: bool = False
    note: Annotated[str, Field(max_length=2000)] | None = None
    at: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None  # as from `clock`
    undoes: Id | None = None


class Refused(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def clock() -> float:
    """Milliseconds since 1970, as a browser counts."""
    return time.time() * 1000


def _timestamp(milliseconds: float) -> str:
    return timestamp(datetime.fromtimestamp(milliseconds / 1000, UTC))


def apply(db: sqlite3.Connection, who: str, change: Change, classes: Collection[str]) -> None:
    """Doing so again changes nothing, whatever has come in between."""
    image = change.image
    if change.undoes is not None:
        if (until := page_answers.saved_at(db, who, image, change.undoes)) is not None:
            page_answers.undo(db, who, image, until)
        return
    if page_answers.saved_at(db, who, image, change.id) is not None:
        return
    if batches.latest_with(db, image) is None:
        raise Refused(404, NOT_REQUESTED)
    if change.label is not None and change.label not in classes:
        raise Refused(400, f"{change.label} is no class of this site.")
    if change.grid and images.is_held_out(db, image):
        raise Refused(400, "An image of the grid has to be answered singly.")
    at = now() if change.at is None else _timestamp(min(change.at, clock()))
    saw_guess = change.saw_guess or page_answers.saw_guess(db, who, image, at)
    source, note = SOURCES[change.grid, saw_guess], (change.note or "").strip() or None
    answers.record(
        db, answers.Answer(image, change.label, who, source, at, page_id=change.id, note=note)
    )


def news(
    db: sqlite3.Connection, who: str, since: int, changed: Iterable[str]
) -> dict[str, dict[str, Any] | None]:
    """This sitting's answer, or None, for each image that has changed since that row."""
    recent = page_answers.standing(db, who, _timestamp(clock() - SITTING_MS))
    latest = {each.image: each for each in recent if each.page_id}
    if since:
        # Others' images too, but only requested ones: an id says that the site has that file.
        touched = page_answers.touched_after(db, since)
        wanted = {*changed, *(image for image in touched if batches.latest_with(db, image))}
    else:
        wanted = {*changed, *latest}
    disputes = labels.disputes(db)
    return {
        image: _entry(latest[image], disputes.get(image)) if image in latest else None
        for image in wanted
    }


def _entry(answer: PageAnswer, dispute: labels.Dispute | None) -> dict[str, Any]:
    return {
        "id": answer.page_id,
        "image": answer.image,
        "label": answer.label,
        "note": answer.note,
        "grid": answer.source in (SOURCES[True, False], SOURCES[True, True]),
        "at": datetime.fromisoformat(answer.at).timestamp() * 1000,
        "batch": answer.batch,
        "dispute": dispute
        and f"{dispute.views}. Each answer is kept, and the latest counts: {dispute.label}.",
    }
