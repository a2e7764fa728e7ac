"""Federated FixMatch (Sohn et al., 2020): a weak view of each batch labels a strong one."""

from typing import Any

from frugalfed.strategies.semi_supervised import SemiSupervised, ThresholdOptions


class FixMatch(SemiSupervised):
    Options = ThresholdOptions
    options: ThresholdOptions
    augments_strongly = True

    def after_warmup(self, round_: int) -> tuple[str, dict[str, Any]]:
        return "batch_pseudo_labels", {"threshold": self.options.threshold, "strong": True}


STRATEGY = FixMatch
