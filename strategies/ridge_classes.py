"""`ridge` for one class per case.

Round 1 sums the labelled cases' products. Each later round adds the unlabelled cases, under the
last head's guesses, as class means and a few directions of spread. The last of them also sums what
the model's temperature takes. If cases have weak labels, the last round but one sums the products
again, with those cases among them.
"""

from typing import Any

import torch
from torch import Tensor

from frugalfed.core.arrays import NamedArrays
from frugalfed.core.seeds import stream
from frugalfed.nn import temperature
from frugalfed.protocol.census import Census
from frugalfed.protocol.sums import Schema, Term
from frugalfed.strategies.method import Metrics, Plan
from frugalfed.strategies.ridge_fit import Fit
from frugalfed.strategies.ridge_system import low_rank_factor, with_rows, without_bias
from frugalfed.targets.decision import Calibration, Decision, shares_of

LOGIT_SCALE = 8  # from a fit of 0s and 1s to logits
MOST_PSEUDO_WEIGHT = 50  # per class, in labels: with many labels, guesses should hardly count
SPREAD_WEIGHT = 2  # of the spread, against the class means: a few directions understate it
BIAS_KEPT = 0.5  # with equal rows. All of it favours common classes, and none of it rare ones


def balancing(counts: Tensor, power: float = 1) -> Tensor:
    """[C] weights per case, whose mean is 1. At a power of 1, all classes count alike."""
    weights = (counts > 0) / counts.clamp_min(1) ** power
    return weights * counts.sum() / (weights @ counts).clamp_min(1e-9)


class ClassesFit(Fit):
    _labels: Tensor  # [C], from the census

    @property
    def penalty(self) -> float:
        return self.options.penalty

    @property
    def _weak_round(self) -> int:
        return max(1, self.rounds - 1)

    def terms(self, round_: int, options: dict[str, Any]) -> Schema:
        if round_ == 1 or (round_ == self._weak_round and "columns" in options):
            return self.label_terms(options, self.classes)
        terms = {
            "pseudo_counts": Term.counts(self.classes, at_most="unlabelled"),
            "class_sums": Term(shape=(self.classes, self.width)),
            "spread": Term(shape=(self.width, min(self.options.directions, self.width))),
        }
        if round_ == self.rounds:
            terms["left_out_losses"] = Term(shape=temperature.TEMPERATURES.shape, low=0)
        return terms

    def plan(self, round_: int, census: Census) -> Plan:
        self._labels = torch.tensor(census.label_counts, dtype=torch.float64)
        has_weak = bool(census.together.weak and self.options.weak_weight)
        # A head that lacked a class would outvote every weak label of it.
        is_needed_first = round_ == 1 and not self._labels.all()
        if has_weak and (round_ == self._weak_round or is_needed_first):
            return self.label_plan(round_, census, True, self._weights_with_weak(census))
        if round_ == 1:
            weights = balancing(self._labels, self.options.balance)
            return self.label_plan(round_, census, False, {"weights": weights.numpy()})
        given = {name: self.kept[name].numpy() for name in ("weights", "directions")}
        if round_ == self.rounds:
            given |= self._for_temperature(has_weak)
        options = {
            "site_mix": self.options.site_mix,
            "without_weak": has_weak and round_ > self._weak_round,
        }
        return Plan("pool_moments", options, self.terms(round_, options), "images", given)

    def update(self, round_: int, sums: dict[str, Tensor]) -> tuple[NamedArrays, Metrics]:
        if "pseudo_counts" not in sums:
            self.take_labels(sums)
            if round_ == 1:
                shape = self.width, min(self.options.directions, self.width)
                self._aim(torch.from_numpy(stream(self.seed, "directions").standard_normal(shape)))
                self.kept["weights"] = torch.ones(self.classes, dtype=torch.float64)
            return self._model(self.solve(self._targets())), {}
        if "left_out_losses" in sums:
            self.kept["losses"] = sums["left_out_losses"]
        counts = sums["pseudo_counts"]
        if not counts.any():
            return {}, {}
        means = sums["class_sums"] / counts.clamp_min(1)[:, None]
        spread = self._spread(sums["spread"], means, counts)
        factor = low_rank_factor(spread, self.kept["directions"])
        self._aim(spread)
        self.kept["weights"] = balancing(counts)
        self.kept["guessed"] = counts

        # No class's guesses outweigh its share of the labels, or their own number.
        share = self._labels.sum().clamp_min(1) / self._labels.count_nonzero().clamp_min(1)
        weights = self.options.pseudo_weight / (1 / share + 1 / counts + 1 / MOST_PSEUDO_WEIGHT)
        centres = self.standard.rows(means, torch.ones_like(counts))
        spreads = without_bias(factor.T * self.standard.scale)
        rows = [centres * weights.sqrt()[:, None], spreads * (SPREAD_WEIGHT * weights.sum()).sqrt()]
        head = with_rows(self.solve, torch.cat(rows))(self._targets() + centres.T * weights)
        return self._model(head), {"pseudo_labels": int(counts.sum())}

    def decision(self, census: Census) -> Decision:
        """A single round gives no temperature."""
        if self.inherited is not None:  # it may have seen these labels, so they cannot test it
            return Decision(
                calibration=self.inherited.calibration, mix=shares_of([1] * self.classes)
            )
        calibration = None
        if (losses := self.kept.get("losses")) is not None:
            calibration = Calibration(temperature=temperature.best_temperature(losses.numpy()))
        return Decision(calibration=calibration, mix=shares_of(self._present().tolist()))

    def labelled_totals(self) -> tuple[Tensor, Tensor]:
        return self.kept["class_sums"].sum(dim=0), self.kept["class_weights"].sum()

    def _present(self) -> Tensor:
        """[C] bool: the classes that the head can answer."""
        return self.kept["class_weights"] > 0

    def _weights_with_weak(self, census: Census) -> NamedArrays:
        """The weak labels are taken to fall into classes as the last round's guesses did."""
        guessed = self.kept.get("guessed", torch.ones_like(self._labels))
        shares = (guessed + 1) / (guessed + 1).sum()
        counts = self._labels + self.options.weak_weight * census.together.weak * shares
        given = {"weights": balancing(counts, self.options.balance).numpy()}
        return given | ({"shares": shares.numpy()} if "guessed" in self.kept else {})

    def _spread(self, products: Tensor, means: Tensor, counts: Tensor) -> Tensor:
        """The covariance within the guessed classes, times the directions: [D, K]."""
        weights = self.kept["weights"] * counts
        between = (means.T * weights) @ (means @ self.kept["directions"])
        return (products - between) / weights.sum().clamp_min(1)

    def _for_temperature(self, has_weak: bool) -> NamedArrays:
        """The leverage is that in the labels' system, without the guesses.

        That overstates it a little, which on validation images made up for labels that share a
        patient.
        """
        counts = self._labels.numpy()
        weights = balancing(self._labels, self.options.balance).numpy()
        total = self.total_leverage()
        if has_weak:  # those cases have their share of it
            total *= counts.sum() / float(self.labelled_totals()[1])
        leverage = temperature.leverages(counts, weights, total) if counts.any() else counts
        gains = self.kept.get("gains", torch.full_like(self._labels, LOGIT_SCALE))
        offsets = self.kept.get("offsets", torch.zeros_like(self._labels))
        return {"leverage": leverage, "gains": gains.numpy(), "offsets": offsets.numpy()}

    def _aim(self, spread: Tensor) -> None:
        """A step of power iteration, towards the widest directions of the standardised features."""
        scale = self.standard.scale
        self.kept["directions"] = torch.linalg.qr(spread * scale[:, None] ** 2).Q.contiguous()

    def _targets(self) -> Tensor:
        """[D + 1, C]: each class's weighted sum of rows.

        With `start_from`, they also centre the penalty on that head, in place of 0.
        """
        targets = self.standard.rows(self.kept["class_sums"], self.kept["class_weights"]).T
        old = self.inherited_head()
        return targets if old is None else targets + self.penalty * old / LOGIT_SCALE

    def _model(self, head: Tensor) -> NamedArrays:
        """From a fit of 0s and 1s, [D + 1, C]. Each logit is a gain times that, plus an offset."""
        gains = torch.full_like(head[-1], LOGIT_SCALE)
        offsets = torch.zeros_like(gains)
        if self.inherited is None:
            present = self._present()
            if self.options.equal_rows and present.any():
                # As in Fed3R (Fani et al., 2024), since the penalty shrinks rare classes most.
                lengths = head[:-1].norm(dim=0).clamp_min(1e-9)
                gains *= lengths[present].mean() / lengths
                even = 1 / int(present.sum())
                offsets = gains * (BIAS_KEPT * (head[-1] - even) - head[-1])
            gains[~present] = 0  # a class with no label is never predicted
            offsets[~present] = -LOGIT_SCALE * (2 if self.options.equal_rows else 1)
        self.kept |= {"gains": gains, "offsets": offsets}
        logits = head * gains
        logits[-1] += offsets
        return self.tensors_of(logits)
