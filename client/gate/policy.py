"""`policy` in `site.yaml`: what a site lets a run do."""

import json
from typing import Any

from pydantic import NonNegativeInt, PositiveInt, model_validator

from frugalfed.core.settings import Delta, Epsilon, Params

# What `site init` writes beside each key.
COMMENTS = {
    "approval": "true: pilots wait for `frugalfed site approve` too, and no standing rule holds",
    "standing": "approves deployed runs unasked, as in {epsilon: 12, exact: false}; null is none",
    "secure": "true: only runs with secure sums",
    "strategies": "those allowed, as in [fedavg, frugal]; null is all",
    "queries": "likewise, as in [random, margin, none]",
    "encoders": "only frozen models with these names or hashes; null is any model",
    "min_labels": "a site that has labels trains only with this many or more",
    "max_rounds": "of one run, over all its cycles",
    "epsilon": "only private runs, and this privacy budget for all of them together",
    "delta": "of that budget, and of the standing rule's",
    "whole_noise": "true: this site adds all of a private run's noise, and counts on no other",
}


class StandingRule(Params):
    """Approves deployed runs in a person's place, under a roster that a person has confirmed."""

    epsilon: Epsilon  # for all private runs together, whoever approved them
    exact: bool = False  # whether it also approves runs without noise


class Policy(Params):
    approval: bool = False
    standing: StandingRule | None = None
    secure: bool = False
    strategies: tuple[str, ...] | None = None
    queries: tuple[str, ...] | None = None
    encoders: tuple[str, ...] | None = None
    min_labels: NonNegativeInt = 0
    max_rounds: PositiveInt | None = None
    epsilon: Epsilon | None = None
    delta: Delta = 1e-5
    whole_noise: bool = False

    @model_validator(mode="before")
    @classmethod
    def _as_written(cls, values: Any) -> Any:
        """`site.yaml` is read as text."""
        if not isinstance(values, dict):
            return {} if values in ("", "null", "~") else values
        given = {key: each for key, each in values.items() if each not in ("", "null", "~")}
        lists = given.keys() & {"strategies", "queries", "encoders"}
        return given | {key: [given[key]] for key in lists if isinstance(given[key], str)}

    def commented(self) -> str:
        values = self.model_dump(mode="json")
        lines = (
            f"  {key}: {json.dumps(values[key])}  # {text}\n" for key, text in COMMENTS.items()
        )
        return "policy:\n" + "".join(lines)
