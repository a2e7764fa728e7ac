"""Fed-Consist+ (Li, Li and Wang, 2023): CBAFed's fixed set, with one threshold and no more."""

from typing import Any

from frugalfed.strategies.method import MODEL_CHANGE
from frugalfed.strategies.semi_supervised import SemiSupervised, ThresholdOptions


class FedConsistPlus(SemiSupervised):
    objectives = ("supervised", "fixed_pseudo_labels")
    sends = MODEL_CHANGE
    Options = ThresholdOptions
    options: ThresholdOptions

    def after_warmup(self, round_: int) -> tuple[str, dict[str, Any]]:
        classes = len(self.classes)
        rule = {"thresholds": [self.options.threshold] * classes, "is_tail": [False] * classes}
        return "fixed_pseudo_labels", rule


STRATEGY = FedConsistPlus
