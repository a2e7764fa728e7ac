"""Names for the views or phases of a case, from what differs between its files' names."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import takewhile

from frugalfed.data.image_files import split_suffix
from frugalfed.data.text import folded

Words = tuple[str, ...]

_SEPARATORS = re.compile(r"[\W_]+")
# Around a number, and before a side. `t1ce` and `4ch` stay whole.
_JOINTS = re.compile(r"(?<=\d\d)(?=\D)|(?<=\D)(?=\d\d)|(?<=\d)(?=(?:l|r|left|right|od|os)$)")
_HASH = re.compile(r"(?=.*\d)[0-9a-f]{8,}")
_COUNTER = re.compile(rf"[is]?\d+|(?:im|img|image|se|ser|series|file)\d*|{_HASH.pattern}")


def normal(name: str) -> str:
    """The form in which parts are named and compared, such as `l cc` for `L-CC`."""
    return _SEPARATORS.sub(" ", folded(name)).strip() or folded(name)


def words_of(text: str) -> Words:
    pieces = filter(None, _SEPARATORS.split(folded(text)))
    split = ([piece] if _HASH.fullmatch(piece) else _JOINTS.split(piece) for piece in pieces)
    return tuple(word for each in split for word in each)


def path_words(paths: Sequence[str]) -> Words:
    """The words that all those paths have, such as the slices of a series."""
    first, *others = (words_of(split_suffix(path)[0]) for path in paths)
    shared = set(first).intersection(*others)
    return tuple(word for word in first if word in shared)


def has_meaning(word: str) -> bool:
    return not _COUNTER.fullmatch(word)


def differences(paths: Sequence[Words], views: Sequence[Words]) -> list[str]:
    """A name for each of a case's files: by their words, by DICOM's views, or by their numbers."""
    by_words = _own_words([tuple(filter(has_meaning, each)) for each in paths])
    by_views = _own_words(views)
    choices = by_words, by_views
    if len(set(by_views)) > len(set(by_words)):
        return by_views
    return next((names for names in choices if any(names)), None) or _middles(paths)


def _own_words(names: Sequence[Words]) -> list[str]:
    shared = set(names[0]).intersection(*names[1:])
    return [" ".join(dict.fromkeys(word for word in each if word not in shared)) for each in names]


def _middles(names: Sequence[Words]) -> list[str]:
    """What is left of each without the start and the end that all have."""
    start = shared_start(names)
    rests = [each[start:] for each in names]
    end = shared_start([each[::-1] for each in rests])
    return [" ".join(each[: len(each) - end]) for each in rests]


def shared_start(names: Sequence[Sequence[str]]) -> int:
    """How many letters, or words, they all start with."""
    columns = zip(*names, strict=False)
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))


class KnownParts:
    """The parts that a site or a model names."""

    def __init__(self, names: Iterable[str]) -> None:
        self._words = {name: words_of(name) for name in names}
        self._spellings = {normal(name): name for name in self._words}

    def spelling(self, name: str) -> str | None:
        return self._spellings.get(normal(name))

    def among(self, words: Words) -> str | None:
        """The part that has the most of those words, and of equal ones the last."""
        fitting = [
            (len(own), max(map(words.index, own)), name)
            for name, own in self._words.items()
            if own and set(own) <= set(words)
            # A number may be anything, unless it ends the name.
            if any(map(has_meaning, own)) or words[-len(own) :] == own
        ]
        return max(fitting)[-1] if fitting else None

    def without_part(self, words: Words) -> str | None:
        """What a file's name shares with those of its case's other parts. None if it names none."""
        own = self._words.get(self.among(words) or "", ())
        if not any(map(has_meaning, own)):
            return None
        return " ".join(word for word in words if word not in own)


def shared_names(cases: Sequence[Collection[str]]) -> tuple[str, ...]:
    """The names that most cases have. They leave a site, so none may be one case's own."""
    counts = Counter(name for names in cases for name in set(names) if name)
    shared = [name for name, count in counts.items() if count > max(1, len(cases) / 2)]
    return tuple(sorted(shared, key=in_natural_order)) if len(shared) > 1 else ()


def in_natural_order(name: str) -> list[tuple[int, str]]:
    """A key that sorts `2` before `10`."""
    pieces = re.split(r"([0-9]+)", name)
    digits = (piece.lstrip("0") for piece in pieces)
    return [
        (len(number), number) if at % 2 else (0, piece)
        for at, (piece, number) in enumerate(zip(pieces, digits, strict=True))
    ]
