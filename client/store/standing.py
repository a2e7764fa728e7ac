"""Which of an image's answers stands.

Each reader's latest answer is a vote, and the class with the most votes stands. A ruling sets the
earlier answers aside, and wins a tie. A label that came with the images stands while no reader
has given one. Each finding is decided by itself in that way, among the answers that were about it.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from frugalfed.client.store.marks import Marks, as_label

_WORDS = {1: "present", 0: "absent"}


class Vote(NamedTuple):
    who: str
    label: str | None  # None is "cannot tell"
    initial: bool
    settles: bool
    chosen_by: str | None


class Standing(NamedTuple):
    label: str | None  # None after "cannot tell", or in a tie
    chosen_by: str | None
    dispute: str | None  # who says what, if they differ
    read_twice: bool  # by two readers, or settled
    tied: bool = False  # the class, or some finding
    partial: bool = False  # nobody has been asked about some finding


def standing(history: Sequence[Vote], class_of: Callable[[str], str]) -> Standing:
    """`history` is in the order of recording. `class_of` sees through a class's earlier names."""
    initial = None
    readers: dict[str, Vote] = {}
    for vote in history:
        if vote.settles:
            initial = None
            readers.clear()
        if not vote.initial:
            readers.pop(vote.who, None)  # so that the dict stays in order
            readers[vote.who] = vote
        elif vote.label is not None or initial is None:
            initial = vote
    read_twice = len(readers) > 1 or any(vote.settles for vote in readers.values())
    votes = [(class_of(vote.label), vote) for vote in readers.values() if vote.label is not None]
    if not votes:
        given = initial or history[-1]
        return Standing(given.label, given.chosen_by, None, read_twice)
    counts = Counter(name for name, _ in votes)
    rulings = {name for name, vote in votes if vote.settles}
    leaders = {name for name, count in counts.items() if count == max(counts.values())}
    leaders = leaders & rulings or leaders
    views = ", ".join(f"{vote.who} says {name}" for name, vote in votes)
    dispute = views if len(counts) > 1 else None
    if len(leaders) > 1:
        return Standing(None, None, dispute, read_twice, tied=True)
    latest = [vote for name, vote in votes if name in leaders][-1]
    return Standing(latest.label, latest.chosen_by, dispute, read_twice)


def standing_findings(history: Sequence[tuple[Vote, Marks]], findings: Sequence[str]) -> Standing:
    """`history` has each answer with what it says, in today's names, of the findings it is about.

    A finding counts neither way if it is tied, or if nobody could tell or was asked.
    """
    if len(history) == 1:  # as for nearly every case of a large import
        vote, marks = history[0]
        partial = len(marks) < len(findings)
        return Standing(
            as_label(marks, findings), vote.chosen_by, None, vote.settles, False, partial
        )
    decided = {}
    for name in findings:
        votes = [
            vote._replace(label=_WORDS.get(marks[name])) for vote, marks in history if name in marks
        ]
        if votes:
            decided[name] = standing(votes, class_of=str)
    values: dict[str | None, int] = {word: value for value, word in _WORDS.items()}
    agreed = {name: values[each.label] for name, each in decided.items() if each.label}
    disputes = [f"on {name}, {each.dispute}" for name, each in decided.items() if each.dispute]
    return Standing(
        as_label(agreed, findings),
        history[-1][0].chosen_by,
        "; ".join(disputes) or None,
        read_twice=all(each.read_twice for each in decided.values()),
        tied=any(each.tied for each in decided.values()),
        partial=len(decided) < len(findings),
    )
