"""What a model file says besides its weights."""

from collections.abc import Sequence
from typing import Self

from pydantic import PositiveFloat

from frugalfed.core.arrays import Integers
from frugalfed.core.settings import Params
from frugalfed.nn.familiar import Familiar
from frugalfed.targets.decision import Decision, shares_of


class Guarantee(Params):
    """The differential privacy of all that went into a model, apart from what is `outside`."""

    epsilon: PositiveFloat | None = None  # None: it was trained without noise
    delta: PositiveFloat | None = None
    outside: tuple[str, ...] = ()  # such as "the calibration"
    statement: str = ""  # further sentences

    def excepting(self, what: str) -> Self:
        """The guarantee after something was taken from exact values."""
        return self.model_copy(update={"outside": tuple(dict.fromkeys([*self.outside, what]))})

    def __str__(self) -> str:
        if self.epsilon is None:
            return (
                "The model was trained without noise, so it can show whether an image was among "
                "its training images."
            )
        sentences = [
            "The model was trained with differential privacy, at epsilon "
            f"{self.epsilon:g} and delta {self.delta:.3g} per patient.",
            f"That does not cover {_listed(self.outside)}." if self.outside else "",
            self.statement,
        ]
        return " ".join(filter(None, sentences))


class Origin(Params):
    run: str  # its name
    run_id: str
    cycle: int

    def __str__(self) -> str:
        return f"cycle {self.cycle} of the run {self.run} ({self.run_id[:8]})"


class Description(Params):
    """A part is None where it is not known."""

    decision: Decision = Decision()
    familiar: Familiar | None = None
    guarantee: Guarantee | None = None
    origin: Origin | None = None

    @classmethod
    def of_labels(cls, label_counts: Integers) -> Self:
        """Of a model whose probabilities follow the class mix of its labels."""
        counts = label_counts.clip(0)
        return cls(decision=Decision(mix=shares_of(counts.tolist()) if counts.any() else None))

    def knowing(self, familiar: Familiar | None) -> Self:
        return self.model_copy(update={"familiar": familiar})

    def of_run(self, origin: Origin, epsilon: float | None, delta: float) -> Self:
        """With its origin, and the guarantee that the run's sites keep."""
        guarantee = Guarantee()
        if epsilon is not None:
            outside = ("the images on which its encoder was trained",)
            guarantee = Guarantee(epsilon=epsilon, delta=delta, outside=outside)
        return self.model_copy(update={"origin": origin, "guarantee": guarantee})

    def started_from_another(self) -> Self:
        """Of a model whose run had `start_from`, which no noise of this run protects."""
        if self.guarantee is None or self.guarantee.epsilon is None:
            return self
        guarantee = self.guarantee.excepting("the model that its run started from")
        return self.model_copy(update={"guarantee": guarantee})


def _listed(items: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
