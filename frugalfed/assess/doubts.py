"""Which labels are more likely mistaken than right."""

import numpy as np
from scipy.special import softmax

from frugalfed.core.arrays import Floats, Integers

PENALTY = 0.8  # as the ridge strategy has it, on features of length near 1
MISTAKEN_SHARE = 0.1  # of labels, before any image is looked at
LEAST_CHANCE = 0.5
SCALES = np.geomspace(1, 30, 25)  # from a ridge head's scores to logits
USUAL_SCALE = 6
SCALE_SPREAD = 0.4  # of its logarithm; few labels cannot settle the scale by themselves


def left_out_scores(features: Floats, labels: Integers, classes: int) -> Floats:
    """[N, D] -> [N, C]: what a ridge head on all other images' labels gives each image."""
    centred = features.astype(np.float64) - features.mean(axis=0)
    variance = centred.var(axis=0)
    centred /= np.sqrt((variance + 1e-3 * np.median(variance) + 1e-8) * centred.shape[1])
    left, sizes, _ = np.linalg.svd(np.c_[centred, np.ones(len(labels))], full_matrices=False)
    kept = sizes**2 / (sizes**2 + PENALTY)
    targets = np.eye(classes)[labels]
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


def doubts(features: Floats, labels: Integers, classes: int) -> list[tuple[int, int]]:
    """Each doubtful label's position, and the class that it looks like. The worst come first."""
    if len(labels) < 2:
        return []
    scores = left_out_scores(features, labels, classes)
    chances = chances_of_mistake(scores, labels)
    worst_first = np.argsort(-chances)[: np.sum(chances > LEAST_CHANCE)]
    return [(int(at), int(scores[at].argmax())) for at in worst_first]
