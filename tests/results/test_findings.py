import numpy as np
import pytest
from scipy.special import expit, ndtr
from sklearn.metrics import recall_score, roc_auc_score

from frugalfed.protocol.sums import Total, declared
from frugalfed.results.scoring import FindingScoring

SCORING = FindingScoring("abc")
APART = np.array([0.8, 1.5, 2.5])  # of the scores with and without each finding, in deviations


def patients_with(count, seed, cases_each=1, shares=(0.3, 0.1, 0.05)):
    """Findings that go together. A patient's cases have one label, and scores that are alike."""
    rng = np.random.default_rng(seed)
    patients = np.arange(count * cases_each) // cases_each
    labels = (rng.random((count, 1)) < shares).astype(int)[patients]
    errors = 0.6 * rng.normal(size=(count, 1)) + 0.6 * rng.normal(size=(count, 3))
    errors = errors[patients] + np.sqrt(0.28) * rng.normal(size=labels.shape)
    return expit(errors + APART * (labels - 0.5)), labels, patients


def test_figures_agree_with_scikit_learn_and_cannot_tell_counts_neither_way():
    probs, labels, patients = patients_with(300, seed=0)
    probs = probs.round(1)  # so that scores tie
    labels[np.random.default_rng(0).random(labels.shape) < 0.2] = -1
    scored = SCORING.exact(probs, labels, patients)
    for at, each in enumerate(scored.per_class.values()):
        known = labels[:, at] >= 0
        truth, scores = labels[known, at], probs[known, at]
        assert (each.images, each.without) == (truth.sum(), (1 - truth).sum())
        assert each.auc.value == pytest.approx(roc_auc_score(truth, scores))
        found = recall_score(truth, scores >= 0.5, average=None)
        assert (each.specificity.value, each.sensitivity.value) == pytest.approx(tuple(found))
    aucs = [each.auc.value for each in scored.per_class.values()]
    assert (scored.images, scored.auc.value) == (300, pytest.approx(np.mean(aucs)))


def test_a_model_that_finds_nothing_has_no_flattering_figure():
    _, labels, patients = patients_with(300, seed=0)
    scored = SCORING.exact(np.zeros(labels.shape), labels, patients)
    assert scored.headline() == {"accuracy": None, "balanced_accuracy": 0.5, "auc": 0.5}


def test_findings_with_too_few_cases_are_named_and_untested_ones_are_in_no_mean():
    labels = np.array([[at < 20, at < 3, 0] for at in range(40)], int)
    scored = SCORING.exact(labels * 0.8 + 0.1, labels, np.arange(40))
    assert (scored.too_few, scored.untested) == (["b"], ["c"])
    assert (scored.auc.value, scored.balanced_accuracy.value) == (1, 1)
    assert set(SCORING.empty().headline().values()) == {None}


def test_the_tallies_of_sites_add_up_to_the_pooled_figures():
    probs, labels, patients = patients_with(300, seed=0, cases_each=2)
    total = Total(SCORING.terms())
    for here in (labels[:, 0] == 1, labels[:, 0] == 0):  # neither has both sides of a
        tally = declared(SCORING.terms(), SCORING.tally(probs[here], labels[here], patients[here]))
        assert SCORING.is_possible(tally)
        assert not SCORING.is_possible(tally | {"cases": tally["cases"] - 1})
        assert not SCORING.is_possible(tally | {"positives": tally["positives"] + 1})
        total.add(tally)
    summed, pooled = SCORING.evaluation(total.sums), SCORING.exact(probs, labels, patients)
    assert (summed.images, summed.balanced_accuracy) == (600, pooled.balanced_accuracy)
    assert dict(summed.auc) == pytest.approx(dict(pooled.auc), abs=0.002)


def test_a_gain_is_the_difference_in_balanced_accuracy():
    probs, labels, patients = patients_with(300, seed=0)
    own = probs**3
    changes = SCORING.changes(SCORING.answers(probs), SCORING.answers(own), labels, patients)
    compared = SCORING.over_alone(SCORING.tally(probs, labels, patients), changes)
    scores = [SCORING.exact(p, labels, patients).balanced_accuracy.value for p in (probs, own)]
    assert [compared.together, compared.alone] == pytest.approx(scores)
    assert compared.better == "together"


@pytest.mark.parametrize("cases_each", [1, 4])
def test_intervals_cover_the_truth(cases_each):
    samples = [SCORING.exact(*patients_with(150, seed, cases_each)) for seed in range(200)]
    samples = [each for each in samples if not each.untested]
    aucs, found = ndtr(APART / np.sqrt(2)), ndtr(APART / 2)
    for truth, figures in (
        (aucs.mean(), [each.auc for each in samples]),
        (found.mean(), [each.balanced_accuracy for each in samples]),
        (aucs[2], [each.per_class["c"].auc for each in samples]),
        (found[0], [each.per_class["a"].sensitivity for each in samples]),
    ):
        assert np.mean([each.low <= truth <= each.high for each in figures]) > 0.91
