"""What is labelled, requested, scored and predicted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from frugalfed.core.arrays import Integers
from frugalfed.core.settings import Params


class Form(Params):
    """What a run's cases and labels are like. Its sites agree on it, as they do on the classes."""

    findings: bool = False  # a label is any number of the classes, and not exactly one
    parts: tuple[str, ...] = ()  # the views or phases that keep their places within a case


PLAIN = Form()


@dataclass(frozen=True)
class Cases:
    """Each case has one id, one patient, at most one label, and the frames that show it."""

    ids: Sequence[str]
    offsets: Integers  # [N + 1]: case n has frames[offsets[n] : offsets[n + 1]]
    frames: Integers  # positions among the files or pixels that come with the cases
    patients: Integers  # [N], equal for the cases of one patient
    labels: Integers  # [N] or [N, C], as `targets.labels` has them

    @classmethod
    def of_images(cls, ids: Sequence[str], patients: Integers, labels: Integers) -> "Cases":
        """Make each image a case of one frame."""
        return cls(ids, np.arange(len(ids) + 1), np.arange(len(ids)), patients, labels)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def first_frames(self) -> Integers:
        """The frame that stands for each case: [N]."""
        return self.frames[self.offsets[:-1]]

    def take(self, rows: Integers) -> "Cases":
        """Choose cases by position. Their frames point where they did."""
        lengths = np.diff(self.offsets)[rows]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        shifts = np.repeat(self.offsets[rows] - offsets[:-1], lengths)
        frames = self.frames[shifts + np.arange(offsets[-1])]
        ids = [self.ids[row] for row in rows]
        return Cases(ids, offsets, frames, self.patients[rows], self.labels[rows])
