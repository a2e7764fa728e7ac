"""Labels as arrays and as text, for both kinds of target. Nothing here needs torch.

One class of several is its position among the classes, so such labels have the shape [N].
Findings have the shape [N, C]: 1 is present, 0 is absent, and UNLABELLED counts neither way.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from frugalfed.core.arrays import Integers, Mask

UNLABELLED = -1
NONE = "none"  # the label of a case that has no finding
JOINER = "|"
UNSURE = "?"  # before a finding, "cannot tell"


@dataclass(frozen=True)
class Findings:
    """One case's label. A finding that is in neither set is absent."""

    present: frozenset[str] = frozenset()
    unsure: frozenset[str] = frozenset()

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Undo `str`."""
        names = set() if text == NONE else set(text.split(JOINER))
        unsure = {name for name in names if name.startswith(UNSURE)}
        return cls(frozenset(names - unsure), frozenset(name[1:] for name in unsure))

    @classmethod
    def from_row(cls, row: Sequence[int] | Integers, classes: Sequence[str]) -> Self:
        """Undo `row`."""
        values = dict(zip(classes, row, strict=True))
        return cls(
            frozenset(name for name in classes if values[name] == 1),
            frozenset(name for name in classes if values[name] == UNLABELLED),
        )

    def __str__(self) -> str:
        """As a site stores it and a sheet has it, such as `edema|effusion|?nodule`."""
        names = [*sorted(self.present), *(UNSURE + name for name in sorted(self.unsure))]
        return JOINER.join(names) or NONE

    def row(self, classes: Sequence[str]) -> list[int]:
        return [
            UNLABELLED if name in self.unsure else int(name in self.present) for name in classes
        ]


def encoded(texts: Sequence[str | None], classes: Sequence[str], findings: bool) -> Integers:
    """Labels from their texts. None is a case with no label."""
    if not findings:
        position = {None: UNLABELLED} | {name: at for at, name in enumerate(classes)}
        return np.array([position[text] for text in texts], np.int64)
    rows = {text: Findings.from_text(text).row(classes) for text in set(texts) if text}
    unknown = [UNLABELLED] * len(classes)
    labels = np.array([rows[text] if text else unknown for text in texts], np.int64)
    return labels.reshape(len(texts), len(classes))


def united(texts: Iterable[str]) -> str:
    """A case's findings from those of its images: it has each that any of them has."""
    labels = [Findings.from_text(text) for text in texts]
    present = frozenset(name for label in labels for name in label.present)
    unsure = frozenset(name for label in labels for name in label.unsure)
    return str(Findings(present, unsure - present))


def by_majority(texts: Sequence[str], classes: Sequence[str], findings: bool) -> str | None:
    """One case's label from those of its readers. A tie is None, or a finding that is unsure."""
    labels = encoded(texts, classes, findings)
    if not findings:
        counts = class_counts(labels, len(classes))
        return classes[int(counts.argmax())] if (counts == counts.max()).sum() == 1 else None
    lead = (labels == 1).sum(axis=0) - (labels == 0).sum(axis=0)
    row = np.where(lead == 0, UNLABELLED, lead > 0)
    return str(Findings.from_row(row, classes)) if lead.any() else None


def is_labelled(labels: Integers) -> Mask:
    """[N]: the cases of which anything is known."""
    known: Mask = labels != UNLABELLED
    return known if known.ndim == 1 else np.asarray(known.any(axis=1))


def only_where(shown: Mask, labels: Integers) -> Integers:
    """The labels, with those of the other cases hidden. `shown` is [N]."""
    return np.where(shown if labels.ndim == 1 else shown[:, None], labels, UNLABELLED)


def class_counts(labels: Integers, classes: int) -> Integers:
    """[C]: the cases of each class, or with each finding."""
    if labels.ndim == 1:
        return np.bincount(labels[labels != UNLABELLED], minlength=classes)
    return np.asarray((labels == 1).sum(axis=0))


def reordered(labels: Integers, old: Sequence[str], new: Sequence[str]) -> Integers:
    """The same labels, for another order of the same classes."""
    if labels.ndim == 2:
        return labels[:, [old.index(name) for name in new]]
    positions: Integers = np.array([*(new.index(name) for name in old), UNLABELLED])
    return positions[labels]


def strata(labels: Integers) -> Integers:
    """[N]: one class per case, to divide cases by. Of findings it is the rarest, or C for none."""
    if labels.ndim == 1:
        return labels
    present = labels == 1
    rarest = np.where(present, present.sum(axis=0), np.inf).argmin(axis=1)
    return np.asarray(np.where(present.any(axis=1), rarest, labels.shape[1]))
