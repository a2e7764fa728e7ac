"""What a site can be asked to send when a model is scored. A task names some of these terms."""

from frugalfed.protocol.sums import Schema, Term
from frugalfed.results.by_patient import ByPatient
from frugalfed.results.metrics import Tally

# Each term that compares the model with an earlier one, and which of the task's models that is.
EARLIER_MODELS = {"gain": 1, "since_first": 2}


def hold_out_terms(classes: int) -> Schema:
    """A model's scores on the labelled hold-out."""
    return Tally.terms(classes) | {
        "by_patient": Term.counts(1 + 2 * classes, len(ByPatient._fields)),
        "withheld": Term.counts(),  # the whole hold-out's images, if it is not sent
        "no_patients": Term.counts(),  # 1 from a site that knows no image's patient
    }


def paired_term(classes: int) -> Term:
    """The change from another model: `gain`, `since_first` or `over_alone`."""
    return Term.counts(1 + classes, len(ByPatient._fields))


def pool_terms() -> Schema:
    """Of the training images: those whose answer the last cycle changed, and all."""
    return {"changed": Term.counts(2)}
