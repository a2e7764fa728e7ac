"""A lower bound on a private run's true epsilon, by experiment: python benchmarks/audit.py

One patient is made to stand out, and is in every second run. A server that knows their images adds
up how much each total points their way, and guesses. The bound is that of Jagielski, Ullman and
Oprea (2020), at 95%. Each run is a simulation of three sites, with requests and masks.
"""

import argparse
import math
import tempfile
from unittest.mock import patch

import numpy as np
from medical import EXACT, SIDE, Stored
from scipy.stats import beta

import frugalfed
from frugalfed.api import start
from frugalfed.client.interface import SiteInputs
from frugalfed.client.private import budget
from frugalfed.client.private.clipping import clipped_sum
from frugalfed.client.private.objectives import Options, Work
from frugalfed.client.private.patients import Patients
from frugalfed.data.dataset import Dataset, Split
from frugalfed.protocol.privacy import NOISED
from frugalfed.simulation.run import Custom
from frugalfed.strategies import private_pictures
from frugalfed.strategies.private import Private

EPSILON, DELTA = 1, 1e-5
OTHERS, OWN, WIDTH = 4, 6, 48  # the other patients, the odd one's images, and the features
FOR_THRESHOLD = 40  # further runs, which only choose where the server draws its line
WORDS = (
    f"experiment=medical {EXACT} privacy.epsilon={EPSILON} model=custom dataset=custom "
    f"dataset.size={SIDE} dataset.channels=1 partition=equal partition.sites=3 "
    "partition.min_images=1 cycles=1 rounds=2 strategy.warmup_rounds=1 query.budget=300"
)
RNG = np.random.default_rng(0)
PICTURES = RNG.standard_normal((16, WIDTH)).astype(np.float32)
FEATURES = RNG.standard_normal((OTHERS + OWN, WIDTH)).astype(np.float32)
FEATURES[OTHERS:, 0] = 1000
LABELS = np.r_[np.arange(OTHERS) % 2, [0] * OWN]
GROUPS = np.minimum(np.arange(OTHERS + OWN), OTHERS)


def dataset(with_them: bool) -> Dataset:
    pictures = np.zeros((OTHERS + OWN, 1, SIDE, SIDE), np.uint8)
    pictures[:, 0, 0, 0] = np.arange(len(pictures))
    whole = Split(pictures, LABELS, GROUPS)
    return Dataset(("a", "b"), whole.take(np.arange(OTHERS + OWN * with_them)), whole.take([0, 1]))


def score(settings: object, with_them: bool) -> float:
    """The log-likelihood ratio of the run's totals, but for a constant and the other patients."""
    rows = np.arange(OTHERS, OTHERS + OWN)
    them = Patients(
        SiteInputs(
            ids=list(map(str, rows)),
            values=FEATURES,
            rows=rows,
            labels=LABELS[rows],
            patients=GROUPS[rows],
        ),
        classes=2,
    )
    left, found = np.ones(1), []
    plan, update = Private.plan, Private.update

    def planning(method, round_, census):
        method.last_plan = plan(method, round_, census)
        return method.last_plan

    def updating(method, round_, previous, sums):
        asked = method.last_plan
        wanted = Work(asked.objective, Options(**asked.options), asked.given, (0, 0)).over(them)
        for part in wanted.parts:
            theirs, cost = clipped_sum(part, wanted.allowed(left).clip(0, left))
            left[:] -= cost
            found.append(float((theirs * sums[NOISED]).sum()))
        return update(method, round_, previous, sums)

    with (
        tempfile.TemporaryDirectory() as scratch,
        patch.multiple(Private, plan=planning, update=updating),
    ):
        custom = Custom(Stored(FEATURES), dataset(with_them))
        start(settings.model_copy(update={"run_dir": scratch}), custom, progress=False)
    return sum(found)


def lower_bound(without: np.ndarray, with_them: np.ndarray, threshold: float) -> float:
    """From Clopper and Pearson's limits on both kinds of guess, each at 97.5%."""
    hits, alarms = (with_them > threshold).sum(), (without > threshold).sum()
    hit_rate = beta.ppf(0.025, hits, len(with_them) - hits + 1) if hits else 0
    alarm_rate = beta.ppf(0.975, alarms + 1, len(without) - alarms) if alarms < len(without) else 1
    return math.log(max((hit_rate - DELTA) / alarm_rate, 1))


def audit(runs: int, of_noise: float) -> None:
    settings, noised = frugalfed.configure(WORDS), budget.noised
    with (
        patch.object(budget, "noised", lambda sums, deviation: noised(sums, of_noise * deviation)),
        patch.object(private_pictures, "features_of_pictures", lambda *_: PICTURES),
        patch("frugalfed.api.write_report"),
    ):
        first = [score(settings, False) for _ in range(FOR_THRESHOLD)]
        without, with_them = ([score(settings, w) for _ in range(runs // 2)] for w in (False, True))
    threshold = np.mean(first) + 1.5 * np.std(first)
    bound = lower_bound(np.array(without), np.array(with_them), threshold)
    print(
        f"{runs} runs with {of_noise:g} of the noise: epsilon is at least {bound:.2f}", flush=True
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--noise", type=float, nargs="+", default=[1, 0.1])
    options = parser.parse_args()
    for each in options.noise:
        audit(options.runs, each)
