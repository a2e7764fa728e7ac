import dataclasses

import numpy as np
import pytest
import torch
from kit import local_round, site_data

from frugalfed.client.training.fixed_pseudo_labels import FixedPseudoLabels, pseudo_labels

KEEP_ALL = FixedPseudoLabels(thresholds=[0, 0, 0], is_tail=[False] * 3)
KEEP_NONE = FixedPseudoLabels(thresholds=[1, 1, 1], is_tail=[False] * 3)


def test_first_choices_second_choices_and_drops():
    probs = torch.tensor(
        [
            [0.8, 0.05, 0.15],  # confident: keeps class 0, though its second choice is the tail
            [0.75, 0.05, 0.2],  # at the threshold, not above it: takes the tail
            [0.6, 0.3, 0.1],  # its second choice is no tail class: dropped
            [0.3, 0.6, 0.1],  # class 1 has a lower threshold
            [0.3, 0.1, 0.6],  # an unconfident tail prediction is dropped too
        ]
    )
    kept, labels = pseudo_labels(
        probs, torch.tensor([0.75, 0.5, 0.9]), torch.tensor([False, False, True])
    )
    assert (kept.tolist(), labels.tolist()) == ([0, 1, 3], [0, 2, 1])


@pytest.mark.parametrize(("objective", "pool", "kept"), [(KEEP_NONE, 5, 0), (KEEP_ALL, 1, 1)])
def test_zero_or_one_pseudo_label_trains_nothing(objective, pool, kept):
    local = local_round(site_data(0, pool))
    update = objective(local)
    assert (update.pseudo_labelled, update.class_counts.sum(), update.steps) == (kept, kept, 0)
    assert np.array_equal(update.weights.floats, local.received.floats)


def test_an_unlabelled_site_trains_one_epoch_whatever_j_is():
    local = dataclasses.replace(local_round(site_data(0, 12), "train.batch_size=4"), epochs=5)
    assert KEEP_ALL(local).steps == 3


def test_a_partly_labelled_site_equals_two_sites():
    both, labelled, unlabelled = (
        KEEP_ALL(local_round(site_data(*sizes), "augment.padding=0"))
        for sizes in [(4, 12), (4, 0), (0, 12)]
    )
    assert (both.labelled, both.pseudo_labelled) == (4, 12)
    assert np.array_equal(both.class_counts, labelled.class_counts + unlabelled.class_counts)
    expected = (4 * labelled.weights.floats + 12 * unlabelled.weights.floats) / 16
    np.testing.assert_allclose(both.weights.floats, expected, atol=1e-5)
