"""What a site can be asked to send when a model is scored. A task names some of these terms."""

from frugalfed.protocol.sums import Schema, Term
from frugalfed.results.scoring import Scoring

# Each term that compares the model with an earlier one, and which of the task's models that is.
EARLIER_MODELS = {"gain": 1, "since_first": 2}


def hold_out_terms(scoring: Scoring) -> Schema:
    """A model's scores on the labelled hold-out."""
    return scoring.terms() | {
        "withheld": Term.counts(),  # the whole hold-out's images, if it is not sent
        "no_patients": Term.counts(),  # 1 from a site that knows no image's patient
    }


def pool_terms() -> Schema:
    """Of the answers for the training cases: those that the last cycle changed, and all."""
    return {"changed": Term.counts(2)}
