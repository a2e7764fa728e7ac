"""Which of an image's answers stands.

Each reader's latest answer is a vote, and the class with the most votes stands. A ruling sets the
earlier answers aside, and wins a tie. A label that came with the images stands while no reader
has given one.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple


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
        return Standing(None, None, dispute, read_twice)
    latest = [vote for name, vote in votes if name in leaders][-1]
    return Standing(latest.label, latest.chosen_by, dispute, read_twice)
