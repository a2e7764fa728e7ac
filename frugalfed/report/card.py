"""The model card: what a model is, what it learnt from, and its limits."""

from pathlib import Path

from frugalfed.aggregate.choice import protection_of
from frugalfed.core.settings import Settings
from frugalfed.nn.blueprint import Blueprint, SavedModel
from frugalfed.protocol.privacy import run_epsilon
from frugalfed.report import figures
from frugalfed.report.figures import listed
from frugalfed.report.runs import StoredRun
from frugalfed.targets.decision import Decision

MOST_LISTED = 30
LIMITS = (
    "The scores hold for cases like those that were scored, and take their labels as true. "
    "The model is no approved medical device."
)
NO_IMAGE_LEFT = "No image left a site, but a model can give away something of its images."


def name_of(saved: SavedModel) -> str:
    return f"{saved.name}, from {saved.origin}" if saved.origin else saved.name


def calibration_of(decision: Decision) -> str:
    if (fitted := decision.calibration) is None:
        return "It has not been calibrated."
    how = f"on {fitted.images} cases" if fitted.images else "in training"
    return f"It was calibrated {how}."


def of_model(saved: SavedModel) -> list[list[str]]:
    decision = saved.decision
    classes = saved.blueprint.classes
    rule = decision.rule(classes, saved.blueprint.form.findings)
    rows = [
        ["Model", name_of(saved)],
        *_of_blueprint(saved.blueprint),
        ["It answers", rule[0].upper() + rule[1:] if decision.point is None else rule],
        ["Confidence", f"{calibration_of(decision)} {decision.assumption(classes)}"],
        ["Unfamiliar cases", "Get no label" if saved.familiar else "Get a label like any other"],
    ]
    return [*rows, ["Privacy", str(saved.guarantee)]] if saved.guarantee else rows


def _of_blueprint(blueprint: Blueprint) -> list[list[str]]:
    inputs = blueprint.preprocessing
    model = blueprint.model
    kind = "Findings" if blueprint.form.findings else "Classes"
    colour = "grey" if inputs.channels == 1 else "colour"
    return [
        [kind, listed(blueprint.classes, MOST_LISTED)],
        *_of_cases(blueprint),
        ["Network", str(model.options.get("architecture") or model.name)],
        ["Images", f"Resized to {inputs.size} by {inputs.size} pixels, in {colour}"],
    ]


def _of_cases(blueprint: Blueprint) -> list[list[str]]:
    """No row, unless the model says that its cases have several images."""
    if not (blueprint.cases or blueprint.parts):
        return []
    text = f"The images of one {blueprint.cases}" if blueprint.cases else "Several images"
    frames = f"The model sees at most {blueprint.preprocessing.frames} frames of each"
    if blueprint.parts:
        return [["A case", f"{text}, in the parts {listed(blueprint.parts)}. {frames} part"]]
    return [["A case", f"{text}. {frames} case"]]


def about(run: StoredRun) -> str:
    """The line under a report's title: which model it is, and how the run was protected."""
    last = run.cycles[-1]
    cycle = f"cycle {len(run.cycles)} of {run.settings.cycles}"
    return f"Model {last.model_sha256[:8]}, after {cycle}. {protection(run.settings)}"


def protection(settings: Settings) -> str:
    """Whether a run was private, masked or exact, and what it has spent."""
    text = protection_of(settings)
    if not settings.is_private:
        return text
    if (budgets := 1 + len(settings.privacy.renewed_after)) > 1:
        text += (
            f" It was given more cycles, so epsilon {run_epsilon(settings):g} is that of "
            f"{budgets} budgets of {settings.privacy.epsilon:g} together."
        )
    return f"{text} All of that budget is spent, the scores included."


def of_run(run: StoredRun) -> list[list[str]]:
    settings = run.settings
    cycles = run.cycles
    data = settings.dataset
    last = cycles[-1]
    scoring = last.labels - last.training_labels
    if settings.sites or settings.superlink:
        source = "Each site's own images"
        sites = listed(last.evaluated_on if settings.secure else [*last.label_counts], MOST_LISTED)
    else:
        name = Path(data.labels or data.path or "").name if data.name == "folder" else ""
        source, sites = f"A simulation on {name or data.name}", f"{settings.site_count} simulated"
    trained = "The whole network"
    if settings.model.frozen:
        trained = "The last layer alone, on an encoder that stays as it was"
    labels = f"{last.training_labels} for training" + f", {scoring} held out" * (scoring > 0)
    asked = f"Cases to label were chosen by the query {settings.query.name}"
    return [
        ["Data", source],
        ["Sites", sites or "Only their totals are known"],
        ["Labels", labels + figures.weak_labels(last)],
        *_of_blueprint(Blueprint.of(settings, run.summary.classes, run.summary.form)),
        ["Trained", f"{trained}, by the strategy {settings.strategy.name}, seed {settings.seed}"],
        ["Requests", "None were made" if settings.query.name == "none" else asked],
        ["Cycles", f"{len(cycles)} of {settings.cycles}"],
        ["Scored on", figures.scored_on(last)],
        ["Privacy", f"{protection(settings)} {NO_IMAGE_LEFT}"],
        ["Limits", LIMITS],
        ["Fingerprint", last.model_sha256[:16]],
    ]
