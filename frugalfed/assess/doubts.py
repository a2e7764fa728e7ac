"""Which labels are more likely mistaken than right."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from frugalfed.core.arrays import Floats, Integers, Mask
from frugalfed.targets.labels import UNLABELLED

PENALTY = 0.8  # as the ridge strategy has it, on features of length near 1
MISTAKEN_SHARE = 0.1  # of labels, before any image is looked at
LEAST_CHANCE = 0.5
SCALES = np.geomspace(1, 30, 25)  # from a ridge head's scores to logits
USUAL_SCALE = 6
SCALE_SPREAD = 0.4  # of its logarithm; few labels cannot settle the scale by themselves
SLOPE_SPREAD = 1.5  # likewise for a finding: of its log-odds per standard deviation of the scores
FEWEST_ON_A_SIDE = 5  # cases with a finding, and without it, for any of them to be doubted


def left_out_scores(features: Floats, labels: Integers, classes: int) -> Floats:
    """[N, D] -> [N, C]: what a ridge head on all other cases' labels gives each case."""
    return _left_out_fit(features, np.eye(classes)[labels])


def _left_out_fit(features: Floats, targets: Floats) -> Floats:
    centred = features.astype(np.float64) - features.mean(axis=0)
    variance = centred.var(axis=0)
    centred /= np.sqrt((variance + 1e-3 * np.median(variance) + 1e-8) * centred.shape[1])
    left, sizes, _ = np.linalg.svd(np.c_[centred, np.ones(len(targets))], full_matrices=False)
    kept = sizes**2 / (sizes**2 + PENALTY)
    fitted = (left * kept) @ (left.T @ targets)
    leverage = (left**2 @ kept)[:, None]
    scores: Floats = (fitted - leverage * targets) / (1 - leverage)
    return scores


def chances_of_mistake(scores: Floats, labels: Integers) -> Floats:
    """[N, C] -> [N], by Bayes' rule, if a mistake gives any other class alike.

    Scores become probabilities at the scale under which the labels are likeliest. So where the
    head is often wrong, its dissent counts for little.
    """
    probs = softmax(SCALES[:, None, None] * scores, axis=2)[:, np.arange(len(labels)), labels]
    if_wrong = MISTAKEN_SHARE * (1 - probs) / (scores.shape[1] - 1)
    either = if_wrong + (1 - MISTAKEN_SHARE) * probs
    prior = -0.5 * (np.log(SCALES / USUAL_SCALE) / SCALE_SPREAD) ** 2
    best = np.argmax(np.log(either).sum(axis=1) + prior)
    chances: Floats = if_wrong[best] / either[best]
    return chances


def chances_of_wrong_finding(scores: Floats, present: Mask) -> Floats:
    """[N] -> [N], by Bayes' rule, if a finding is claimed falsely as often as it is overlooked.

    Were a tenth of all answers mistaken, every label of a rare finding would be in doubt.
    """
    mistakes = MISTAKEN_SHARE * min(present.sum(), (~present).sum())
    overlooked = mistakes / present.sum()
    claimed = mistakes / (~present).sum()
    standard = (scores - scores.mean()) / (scores.std() or 1)

    def likelihoods(line: Floats) -> tuple[Floats, Floats]:
        """Of each label, if it is wrong and if it is right. `line` turns scores into log-odds."""
        probs = expit(line[0] * standard + line[1])
        if_wrong = np.where(present, claimed * (1 - probs), overlooked * probs)
        if_right = np.where(present, (1 - overlooked) * probs, (1 - claimed) * (1 - probs))
        return if_wrong, if_right

    def loss(line: Floats) -> float:
        return float(0.5 * (line[0] / SLOPE_SPREAD) ** 2 - np.log(np.add(*likelihoods(line))).sum())

    best = minimize(loss, np.zeros(2), bounds=[(0, None), (None, None)]).x
    if_wrong, if_right = likelihoods(best)
    chances: Floats = if_wrong / (if_wrong + if_right)
    return chances


def _chances_per_finding(features: Floats, labels: Integers) -> Floats:
    """[N, C]. Findings that are known in the same cases share one head."""
    chances = np.zeros(labels.shape)
    masks, which = np.unique(labels.T != UNLABELLED, axis=0, return_inverse=True)
    enough = np.minimum((labels == 1).sum(axis=0), (labels == 0).sum(axis=0)) >= FEWEST_ON_A_SIDE
    for number, known in enumerate(masks):
        if not len(columns := np.flatnonzero(enough & (which.ravel() == number))):
            continue
        own = labels[known][:, columns]
        scores = _left_out_fit(features[known], own.astype(float))
        for at, column in enumerate(columns):
            chances[known, column] = chances_of_wrong_finding(scores[:, at], own[:, at] == 1)
    return chances


def doubts(features: Floats, labels: Integers, classes: int) -> list[tuple[int, Integers]]:
    """Each doubtful label's position, and the label that it looks like. The worst come first."""
    if len(labels) < 2:
        return []
    if labels.ndim == 1:
        scores = left_out_scores(features, labels, classes)
        chances = chances_of_mistake(scores, labels)
        looks_like = scores.argmax(axis=1)
    else:
        each = _chances_per_finding(features, labels)
        chances = each.max(axis=1)
        looks_like = np.where(each > LEAST_CHANCE, 1 - labels, labels)
    worst_first = np.argsort(-chances)[: np.sum(chances > LEAST_CHANCE)]
    return [(int(at), looks_like[at]) for at in worst_first]
