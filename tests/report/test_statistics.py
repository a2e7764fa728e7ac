import numpy as np
import pytest
from scipy.stats import ttest_rel

from frugalfed.report import contest, statistics

CYCLES = np.array([[0, 0, 0, 0], [1, 2, 3, 2], [1, 1, 2, 4], [1, -1, 2, 0]])


def test_t_scores():
    assert list(map(statistics.t_score, CYCLES)) == pytest.approx(
        [0, 4.899, 2.828, 0.775], abs=1e-3
    )
    first, second = np.random.default_rng(0).random((2, 5))
    assert statistics.t_score(first - second) == pytest.approx(ttest_rel(first, second).statistic)


def test_seeds_that_differ_alike_are_no_significant_win():
    assert np.isnan(statistics.t_score([0.01, 0.01]))
    assert statistics.winning_rate(np.array([[0.01, 0.01]])) == 0


def test_winning_rates_and_penalties():
    assert statistics.critical_t(4) == pytest.approx(3.182, abs=1e-3)
    assert [statistics.winning_rate(CYCLES, bar) for bar in (2.776, None)] == [0.5, 0.25]
    assert statistics.winning_rate(-CYCLES) == 0
    total, means = statistics.penalties([np.array([[0, 0.5], [0, 0]])] * 2)
    assert (total[0, 1], total[1, 0], means.tolist()) == (1, 0, [0, 1])


def test_emd():
    counts = [485, 359, 271, 178, 142, 102, 60, 42, 34, 27]
    assert statistics.emd(counts) == pytest.approx(0.3606, abs=1e-4)
    sites = [[3, 1], [1, 3], [0, 0]]
    assert (statistics.local_emd(sites), statistics.global_emd(sites)) == (0.25, 0)


@pytest.mark.parametrize(("target", "labels"), [(0.4, 100), (0.65, 150), (0.75, 200), (0.9, None)])
def test_labels_to_reach(target, labels):
    curve = np.array([100, 200, 300]), np.array([0.55, 0.75, 0.7])
    assert statistics.labels_to_reach(target, *curve) == pytest.approx(labels)


def test_wins_and_defeats_are_averaged_over_the_settings_that_share_a_part():
    won, lost, level = [1, 2, 3, 2], [-1, -2, -3, -2], [1, -1, 2, 0]
    settings = {
        "x, G": {("ours", "other"): np.array([won, won, level, lost])},
        "x, L": {("ours", "other"): np.array([level] * 4)},
        "y, G": {("ours", "other"): np.array([won] * 4)},
    }
    _, table = contest.wins_and_defeats("ours", settings, None)
    found = {name: figures for name, *figures in table.rows}
    assert found["Settings"] == ["Beats other", "Loses to other"]
    assert (found["x, G"], found["G"]) == (["50", "25"], ["75", "12"])
    assert found["All settings"] == ["50", "8"]
