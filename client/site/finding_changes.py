"""What the answers say of findings once some are merged, or one is split."""

import sqlite3
from collections.abc import Callable, Sequence

from frugalfed.client.store import answers, labels, marks, requests
from frugalfed.client.store.marks import Marks, Vocabulary
from frugalfed.targets.labels import Findings


def merge(db: sqlite3.Connection, parts: Sequence[str]) -> None:
    """The merged finding is absent only where each of its parts was asked about."""
    vocabulary = Vocabulary.of(db)
    listed = set(parts).intersection(vocabulary.findings)

    def amended(_: str, said: Marks) -> Marks:
        asked = listed.intersection(map(vocabulary.class_of, said))
        if asked == listed:
            return said
        return {
            name: mark
            for name, mark in said.items()
            if mark or vocabulary.class_of(name) not in listed
        }

    if len(listed) > 1:
        requests.keep_answered(db)
        marks.amend(db, amended)


def split(
    db: sqlite3.Connection, old: str, parts: Sequence[str], is_void: Callable[[str], bool]
) -> list[str]:
    """Where `old` was absent, so is each part. Returns the cases that had it, to be asked again.

    They keep their other findings. `is_void` is true of a name that does not tell the part.
    """
    vocabulary = Vocabulary.of(db)
    class_of = vocabulary.class_of
    new = [name for name in parts if name == old or name not in vocabulary.findings]
    untold = marks.cases_where(db, lambda name, mark: mark == 1 and is_void(name))
    standing = labels.standing(db)
    again = {
        image
        for image in untold
        if (label := standing.get(image)) and old in Findings.from_text(label).present
    }

    def amended(image: str, said: Marks) -> Marks:
        void = [mark for name, mark in said.items() if is_void(name)]
        kept = {name: mark for name, mark in said.items() if not is_void(name)}
        if image in again or any(void):
            unknown = {*parts, old}
            return {
                name: mark
                for name, mark in kept.items()
                if mark == 1 or class_of(name) not in unknown
            }
        return dict.fromkeys(new if void else (), 0) | kept

    requests.keep_answered(db)
    marks.amend(db, amended)
    answers.count_again(db, every_case=True)
    return sorted(again)
