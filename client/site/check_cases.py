"""Cases that lack something, have changed, or were joined from images with other labels."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping

from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.wording import counted, some
from frugalfed.client.store import cases, files
from frugalfed.client.store.cases import Change
from frugalfed.data.acquisition import SLICED

ACCEPT = "`site check --accept-changed`"


def case_problems(db: sqlite3.Connection, standing: Mapping[str, str | None]) -> Iterator[str]:
    for change in cases.changes(db):
        label = standing.get(change.image)
        if change.conflict and not change.answered_since:
            outcome = f"It keeps its own, {label}" if label else "It has none until it is answered"
            given = f"images with different labels ({change.conflict})"
            yield f"{change.name} joins {given}. {outcome}."
        if _is_news(change):
            yield _changed(db, change, label)
    for name, label in cases.divided(db):
        yield (
            f"{name}, labelled {label}, has been divided into several cases, which need labels of "
            "their own. Its label comes back if they are joined again."
        )
    for _, case in cases.layouts(db):
        yield from (f"{case.name}: {problem}." for problem in case.problems)


def case_notes(db: sqlite3.Connection, config: SiteConfig) -> Iterator[str]:
    paths = defaultdict(list)
    for path, reason in files.left_out(db).items():
        paths[reason].append(path)
    yield from (f"{some(each)}: left out, as {reason}." for reason, each in paths.items())
    if config.parts:
        yield f"These parts keep their places within a case: {', '.join(config.parts)}."
    unanswered = (each for each in cases.changes(db) if not each.answered_since)
    if grown := [each.name for each in unanswered if each.other_files and not _is_news(each)]:
        yield f"{some(grown)} gained files before anybody answered. {ACCEPT} ends this note."
    if slices := cases.slices_alone(db, SLICED):
        yield (
            f"{sum(slices)} slices of {len(slices)} series are each a case of their own. To label "
            "whole series, set `cases: series` in site.yaml."
        )


def _is_news(change: Change) -> bool:
    """Files that come before the first answer are no news: a folder takes time to copy."""
    if not change.other_files or change.answered_since:
        return False
    return change.answered_before or change.size <= change.accepted_size


def _changed(db: sqlite3.Connection, change: Change, label: str | None) -> str:
    more = change.size - change.accepted_size
    if more > 0:
        what = f"has gained {counted(more, 'file')}"
    else:
        what = f"has lost {counted(-more, 'file')}" if more else "has other files than it had"
        what += f" ({some(lost)})" if (lost := cases.lost_paths(db, change.image)) else ""
    kept = f", and keeps its label, {label}" if label else ""
    return f"{change.name} {what}{kept}. If that is right, run {ACCEPT}."
