"""What a run's first screen says: how good, where weak, and whether to label more."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from frugalfed.core.settings import Settings
from frugalfed.report import answers, charts, figures
from frugalfed.report.answers import NOT_KNOWN, paragraphs
from frugalfed.report.figures import listed
from frugalfed.report.page import Answer
from frugalfed.report.view import of_cycle, view_of
from frugalfed.results.cycle import CENTRAL_SETS, Cycle, forecast_after
from frugalfed.results.evaluation import Figure
from frugalfed.results.forecast import Forecast
from frugalfed.results.label_gain import Gain, in_words

FIRM = 0.05  # half the width of an interval that people can decide on
WORTH_IT = 0.015  # a gain, read as 2 points, that most would label another batch for
FIRST_REQUEST = 50  # held-out labels, where no interval says how many it takes
MASKED = "The sites' own scores are masked, so a weak site cannot be named."


def of_run(cycles: Sequence[Cycle], settings: Settings) -> Iterator[Answer]:
    last = cycles[-1]
    if settings.is_private:
        yield from _with_noise(last)
    else:
        yield _with_advice(_how_good(last), last)
        of_sites = of_cycle(last).weakest_site(last.per_site)
        if settings.secure and last.evaluation.images and not _is_central(last):
            of_sites = MASKED
        yield _where_weak(last, of_sites)
    yield _with_next_step(label_more(cycles), cycles, settings)
    if settings.compare_alone:
        yield answers.beats_alone(last)


def _how_good(cycle: Cycle) -> Answer:
    if cycle.withheld:
        note = (
            f"There are {figures.missing(cycle)}. Scores are withheld where very few patients or "
            "sites are behind them. A score of the rest could mislead, so none is given."
        )
        return Answer(answers.HOW_GOOD, "Not given.", note)
    caveats = [] if cycle.by_patient or not cycle.evaluation.images else [answers.NO_PATIENTS]
    return of_cycle(cycle).how_good(figures.scored_on(cycle), caveats)


def _where_weak(cycle: Cycle, of_sites: str) -> Answer:
    answer = of_cycle(cycle).where_weak(of_sites)
    if not cycle.evaluation.is_whole:
        note = "Some classes' scores were withheld, so none is shown. Score the run again."
        return replace(answer, note=paragraphs(note, answer.note))
    return answer if answer.note else replace(answer, note="It takes a score first.")


def _with_noise(cycle: Cycle) -> Iterator[Answer]:
    thin = ""
    if (labels := cycle.noised_labels) is not None and labels.thin_classes:
        thin = (
            f"Too few labelled patients to be learnt under privacy: {listed(labels.thin_classes)}. "
            f"Each needs about {labels.needed}."
        )
    if cycle.is_scored:  # a simulation's test set needs no noise
        yield _how_good(cycle)
        of_sites = "" if cycle.noised is None else "A private run has no score per site."
        shown = view_of(cycle.noised or cycle.evaluation)  # a noised 0 makes no class untrained
        yield shown.where_weak(paragraphs(thin, of_sites))
    else:
        note = "The sites sent no scores. Each can score the model for itself:"
        command = "frugalfed evaluate MODEL SITE --out FILE.html"
        yield Answer(answers.HOW_GOOD, NOT_KNOWN, note, commands=[command])
        yield Answer(answers.WHERE_WEAK, NOT_KNOWN, thin or "It takes a score first.")


def _is_central(cycle: Cycle) -> bool:
    return any(name in CENTRAL_SETS for name in cycle.evaluated_on)


def _with_advice(answer: Answer, cycle: Cycle) -> Answer:
    """Add how to get a firmer score from more held-out labels, as far as the sites have any."""
    scored = cycle.evaluation
    wanted = FIRST_REQUEST
    advice = "It takes more held-out labels."
    if (leading := cycle.leading) is not None:
        wanted = more_cases(leading, scored.images)
        advice = f"To know it within {100 * FIRM:.0f} points takes about {wanted:,} more labels."
    if _is_central(cycle) or not wanted:
        return answer
    left = cycle.hold_out_left
    if left == 0 or (left is not None and 10 * left < scored.images):  # too few to matter
        advice += " The hold-out is all but used up, so that takes cases of new patients."
        return replace(answer, note=paragraphs(answer.note, advice))
    if left is not None and left < wanted:
        advice += f" The sites have only {left:,} held-out cases left."
        wanted = left
    advice += " Ask at each site, label, and score the finished run again:"
    each = math.ceil(wanted / max(1, len(cycle.evaluated_on) + len(cycle.withheld_by)))
    commands = [f"frugalfed site hold-out SITE --request {each}", "frugalfed resume RUN --score"]
    return replace(answer, note=paragraphs(answer.note, advice), commands=commands)


def more_cases(figure: Figure, cases: int) -> int:
    """About how many more would make an interval firm. Its square shrinks with their count."""
    more = math.ceil(cases * ((figure.high - figure.low) / 2 / FIRM) ** 2) - cases
    step = 10 ** max(1, len(str(more)) - 2)
    return max(0, math.ceil(more / step) * step)


def label_more(cycles: Sequence[Cycle]) -> Answer:
    question = "Should we label more?"
    last = cycles[-1]
    if last.unlabelled == 0:
        lead = "Nothing is left to label."
        return Answer(question, lead, "More labels for training would take new cases.")
    if (forecast := last.forecast or forecast_after(cycles)) is None:
        note = (
            f"There is one model so far, from {last.training_labels} labels for training. "
            "A second cycle would show what more labels buy."
        )
        return Answer(question, NOT_KNOWN, note)
    lead, reason = _judged(forecast, last)
    measured = Gain(*cycles[-2:]).in_words()
    if last.since_first is not None and (since := last.since_first.leading):
        measured += f" Since cycle 1, on the same cases, it has changed by {in_words(since)}."
    shown = {}
    for name, paired in (("Since cycle 1", last.since_first), ("Last cycle", last.gain)):
        if paired is not None and (gain := getattr(paired, forecast.score)):
            shown[name] = gain
    shown["Next cycle, forecast"] = forecast.gain
    svg = charts.gains(shown, "Gain (points)")
    return Answer(question, lead, paragraphs(str(forecast), reason, measured.strip()), svg)


def _with_next_step(answer: Answer, cycles: Sequence[Cycle], settings: Settings) -> Answer:
    """Say what follows: a private run's last cycle, or after any last cycle, one more."""
    if settings.is_private and len(cycles) < settings.cycles:
        step = "A private run keeps part of its budget for its later cycles, so finish the run."
        return replace(answer, note=paragraphs(answer.note, step))
    if len(cycles) < settings.cycles or not settings.sites or cycles[-1].unlabelled == 0:
        return answer
    step = "This was the run's last cycle. One more"
    if settings.is_private:
        step += " spends another privacy budget, and"
    step += " goes on from the labels so far:"
    command = f"frugalfed resume RUN --cycles {len(cycles) + 1}"
    return replace(answer, note=paragraphs(answer.note, step), commands=[command])


def _judged(forecast: Forecast, last: Cycle) -> tuple[str, str]:
    """The answer, and any reason for it besides the forecast."""
    if last.gain is not None and last.gain.leading and last.gain.leading.high < 0:
        balanced = last.gain.balanced_accuracy
        if balanced is None or balanced.value < 0:
            reason = "The last cycle made it worse. The command frugalfed review checks labels."
            return "Check the last labels first.", reason
    lacking = last.untrained if last.noised_labels is None else last.noised_labels.thin_classes
    if lacking:
        return "Yes.", f"Above all it needs labels of: {listed(lacking)}."
    if forecast.gain.value >= WORTH_IT:
        return "Yes.", ""
    if forecast.gain.high >= WORTH_IT:
        return "Only for a small gain.", ""
    return "Probably not.", ""
