"""What only a private run asks of its sites: a first count, and scores with noise."""

import math

import numpy as np

from frugalfed.core.arrays import Floats
from frugalfed.core.settings import NO_QUERY, SiteSettings
from frugalfed.protocol import messages, privacy
from frugalfed.protocol.private_counts import NoisedCensus, finding_weights
from frugalfed.protocol.sums import Term
from frugalfed.protocol.weights import Weights
from frugalfed.results.noised import AnyNoisedScores, NoisedFindings, NoisedLabels, NoisedScores
from frugalfed.rounds.federation import Federation
from frugalfed.rounds.progress import Progress

USUAL_EPSILONS = (1, 2, 4, 8, 16, 32)


def check_patients(federation: Federation, progress: Progress) -> None:
    """Before anybody labels, warn if the sites have too few patients for the run's epsilon."""
    task = messages.Count(
        run=federation.run,
        cycle=progress.cycle,
        terms={privacy.NOISED: Term(shape=(1, 2))},
        attempt=progress.attempt,
    )
    total, noise = _total(federation, progress, task)
    labelled, unlabelled = total[0] / math.sqrt(privacy.COUNT_SHARE)
    classes = len(federation.run.classes)
    sites = len(progress.sites)
    findings = federation.run.form.findings
    settings = federation.settings
    if warning := shortage(settings, sites, classes, noise, labelled, unlabelled, findings):
        federation.note(warning)


def shortage(
    settings: SiteSettings,
    sites: int,
    classes: int,
    noise: float,
    labelled: float,
    unlabelled: float,
    findings: bool = False,
) -> str | None:
    """The warning for sites that seem to have those numbers of patients, if they are too few."""
    query = settings.query
    requested = 0.0
    if query.name != NO_QUERY:
        requested = query.budget * (1 - query.hold_out) * sites * settings.cycles
    expected = max(0, labelled + min(unlabelled, requested))
    # Most cases lack a finding, so even a few findings need about as many labels as ten classes.
    needed = max(classes, 10 * findings) * privacy.patients_to_learn(noise)
    kind = "findings" if findings else "classes"
    if expected >= needed:
        return None
    if labelled + unlabelled >= needed and requested:
        budget = math.ceil(query.budget * (needed - labelled) / requested)
        fixes = [f"ask for more labels with query.budget={budget}"]
    elif labelled + unlabelled >= needed:
        fixes = ["label more patients first"]
    else:
        fixes = ["add patients or sites"]
    assert settings.privacy.epsilon is not None
    delta = settings.privacy.delta
    cost = privacy.cost_of(settings.privacy.epsilon, delta) * (needed / max(expected, 1)) ** 2
    if enough := [each for each in USUAL_EPSILONS if privacy.cost_of(each, delta) >= cost]:
        fixes.append(f"accept privacy.epsilon={enough[0]}")
    fixes += ["merge rare classes"] * (classes > 2 and not findings)
    return (
        f"Warning: too few patients for epsilon {settings.privacy.epsilon:g}. About "
        f"{expected:,.0f} will have a label to train on, and {classes} {kind} need {needed:,} or "
        f"more, so the noise is likely to spoil the model. Before anybody labels, stop the run and "
        f"{', or '.join(fixes)}. With privacy.epsilon=null there is no noise, and no guarantee."
    )


def scores(federation: Federation, progress: Progress) -> AnyNoisedScores:
    """Score the cycle's last model on the sites' hold-outs. Their budget pays for this once."""
    classes = federation.run.classes
    findings = federation.run.form.findings
    weights = finding_weights(len(classes)) if findings else np.ones((2, len(classes)))
    task = messages.Evaluate(
        run=federation.run,
        cycle=progress.cycle,
        terms={privacy.NOISED: Term(shape=(1, weights.size))},
        attempt=progress.attempt,
        step=progress.done,
    )
    total, noise = _total(federation, progress, task, progress.model)
    period = privacy.Period.of(federation.settings, progress.cycle)
    weights = weights * math.sqrt(privacy.scoring_share(period))
    first, second = (total.reshape(weights.shape) / weights).tolist()
    deviations = (noise / weights.reshape(2, -1)[:, 0]).tolist()
    if findings:
        return NoisedFindings(classes=classes, present=first, absent=second, deviations=deviations)
    return NoisedScores(classes=classes, right=first, wrong=second, deviation=deviations[0])


def labels(federation: Federation, progress: Progress) -> NoisedLabels:
    """The labelled patients that the cycle trains on."""
    census = progress.pins.census
    assert isinstance(census, NoisedCensus)
    return NoisedLabels(
        classes=federation.run.classes,
        patients=census.read.per_class.tolist(),
        weak=census.weak.per_class.tolist() if census.weak.total else (),
        deviation=census.deviation,
        noise=federation.noise,
    )


def _total(
    federation: Federation, progress: Progress, task: messages.SumTask, model: Weights | None = None
) -> tuple[Floats, float]:
    """The total of the sites that answer, and the deviation of its noise."""
    arrays = None if model is None else messages.to_arrays(model)
    sites = progress.sites if progress.cycle_pins is None else progress.pins.census.sizes
    exchange = federation.exchange(dict.fromkeys(sites, task), messages.Summed, arrays)
    total = federation.aggregator.total(task.terms)
    answered = 0
    for _, reply in federation.replies(exchange):
        total.add(reply.sums)
        answered += 1
    return total.sums[privacy.NOISED], federation.aggregator.noise(answered)
