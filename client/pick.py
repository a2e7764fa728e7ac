"""One image of a request for labels."""

from collections.abc import Mapping
from dataclasses import dataclass

from frugalfed.targets.labels import Findings

LIKELY = 0.5  # a finding's raw probability is class-balanced


@dataclass(frozen=True)
class Pick:
    image: str
    probabilities: Mapping[str, float] | None = None  # by class; None before there is a model
    rank: int | None = None  # 0 is the query's best; None for a random hold-out image

    @property
    def guess(self) -> str | None:
        """The class that the model finds likeliest."""
        known = self.probabilities
        return max(known, key=known.__getitem__) if known else None

    @property
    def guessed_findings(self) -> str | None:
        """The findings that the model takes to be present, as a label."""
        if not self.probabilities:
            return None
        likely = (name for name, chance in self.probabilities.items() if chance >= LIKELY)
        return str(Findings(frozenset(likely)))
