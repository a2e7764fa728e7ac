"""A private request for labels. A patient's chance rests on their own cases and on noised values.

In a request of a fixed size, one patient would take another's place.
"""

import math

import numpy as np

from frugalfed.client.interface import SiteImages
from frugalfed.client.local_run import LocalRun
from frugalfed.client.pick import Pick
from frugalfed.client.private.budget import Budget, Sum
from frugalfed.client.private.noise import Reals, uniform
from frugalfed.client.private.patients import Patients
from frugalfed.client.query.doubt import weights_of
from frugalfed.client.summing import probabilities
from frugalfed.core.arrays import Floats, Integers
from frugalfed.core.errors import Refusal
from frugalfed.protocol import privacy
from frugalfed.protocol.messages import Packet

MOST_PICKS = 3  # of one patient's cases in a request
LABELLED_CHANCE = 0.3  # of a patient who has a label, where another's is 1


def choose(
    run: LocalRun, cases: SiteImages, budget: Budget, cycle: int, packet: Packet
) -> tuple[list[Pick], str]:
    """Those of the cases to request, in order of id, and the query that chose them."""
    query = run.settings.query
    classes = run.spec.classes
    probs = probabilities(run.loaded(packet), run.inputs(cases)) if cycle > 1 else None
    weights = np.ones(len(cases.ids))
    how = "random"
    if query.name != how and cycle > query.random_cycles and (cycle > 1 or cases.weak):
        counts = _class_counts(packet, len(classes)) if cycle > 1 else None
        weights = weights_of(probs, run.spec.form.findings, counts, cases.weak)
        how = query.name
    to_score, for_scores = _held_out(run, budget, cycle)
    patients = Patients(cases, len(classes))
    chosen, _ = _draw(run, budget, cycle, patients, weights, query.budget - for_scores)
    picks = [*map(Pick, to_score)]
    for rank, row in enumerate(chosen):
        guess = None if probs is None else dict(zip(classes, probs[row].tolist(), strict=True))
        picks.append(Pick(cases.ids[row], guess, rank))
    return sorted(picks, key=lambda pick: pick.image), how


def _class_counts(packet: Packet, classes: int) -> Floats | None:
    """The last cycle's noised counts, which come with its model."""
    counts = packet.given().get("counts")
    if counts is not None and (counts.shape != (classes,) or not np.all(counts > 0)):
        raise Refusal("A private run's request has the wrong arrays.")
    return counts


def _held_out(run: LocalRun, budget: Budget, cycle: int) -> tuple[list[str], float]:
    """Random held-out cases, and about how much of the request they take."""
    query = run.settings.query
    first_part = run.site.hold_out_part(int(query.budget)) if cycle == 1 else 0
    wanted = max(query.hold_out * query.budget, first_part)
    if not (wanted and run.site.is_real):
        return [], 0
    patients = Patients(run.site.hold_out_pool(cycle), len(run.spec.classes))
    chosen, total = _draw(run, budget, cycle, patients, np.ones(len(patients.of_case)), wanted)
    return [patients.cases.ids[row] for row in chosen], min(wanted, total)


def _draw(
    run: LocalRun, budget: Budget, cycle: int, patients: Patients, weights: Reals, wanted: float
) -> tuple[Integers, float]:
    """About that many rows, and how many patients there seem to be to ask.

    The site acts on its totals of the weights alone, so they have the whole noise.
    """
    share = privacy.request_share(privacy.Period.of(run.settings, cycle))
    noise = privacy.whole_noise(run.settings)
    columns = np.stack([patient_weights(patients, each) for each in (weights, 1 - weights)], 1)
    totals = budget.release(Sum.of_counts(patients.who, columns, share), noise)[0]
    doubted, others = np.maximum(totals, (noise, 0)) / math.sqrt(share)
    # Where too few patients are doubted to fill the request, the others make it up.
    spill = min(1, max(0, wanted - doubted) / others) if others else 0
    rate = wanted / (doubted + spill * others)
    return independent_picks(patients, weights + spill * (1 - weights), rate), doubted + others


def patient_weights(patients: Patients, weights: Reals) -> Reals:
    """[P]: the mean of those weights, from 0 to 1, over each patient's unlabelled cases."""
    mean = patients.mean(weights, ~patients.is_labelled)
    return np.where(patients.has_label, LABELLED_CHANCE, 1) * mean


def independent_picks(patients: Patients, weights: Reals, rate: float) -> Integers:
    """Rows of unlabelled cases: for each patient, `rate` times their weight on average."""
    expected = np.minimum(rate * patient_weights(patients, weights), MOST_PICKS)
    wanted = np.floor(expected + uniform(patients.count))
    turns = -np.log(uniform(len(weights))) / weights  # the least is a draw by weight
    return np.flatnonzero(patients.first_unlabelled(turns, wanted))
