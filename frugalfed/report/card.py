"""The model card: what a model is, what it learnt from, and its limits."""

from pathlib import Path

from frugalfed.aggregate.choice import protection_of
from frugalfed.core.settings import Settings
from frugalfed.nn.blueprint import Blueprint
from frugalfed.nn.decision import Decision
from frugalfed.report import figures
from frugalfed.report.figures import listed
from frugalfed.report.runs import StoredRun

MOST_LISTED = 30
LIMITS = (
    "The scores hold for images like those that were scored, and take their labels as true. "
    "The model is no approved medical device."
)
NO_IMAGE_LEFT = "No image left a site, but a model can give away something of its images."


def of_model(blueprint: Blueprint, decision: Decision) -> list[list[str]]:
    inputs, model = blueprint.preprocessing, blueprint.model
    colour = "grey" if inputs.channels == 1 else "colour"
    fitted = decision.calibration
    return [
        ["Classes", listed(blueprint.classes, MOST_LISTED)],
        ["Network", str(model.options.get("architecture") or model.name)],
        ["Images", f"Resized to {inputs.size} by {inputs.size} pixels, in {colour}"],
        ["It answers", str(decision.point or "The likeliest class")],
        ["Confidence", f"Calibrated on {fitted.images} images" if fitted else "Not calibrated"],
    ]


def about(run: StoredRun) -> str:
    """The line under a report's title: which model it is, and how the run was protected."""
    last = run.cycles[-1]
    cycle = f"cycle {len(run.cycles)} of {run.settings.cycles}"
    return f"Model {last.model_sha256[:8]}, after {cycle}. {protection(run.settings)}"


def protection(settings: Settings) -> str:
    """Whether a run was private, masked or exact, and what it has spent."""
    spent = " All of that budget is spent, the scores included." if settings.is_private else ""
    return protection_of(settings) + spent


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
    asked = f"Images to label were chosen by the query {settings.query.name}"
    return [
        ["Data", source],
        ["Sites", sites or "Only their totals are known"],
        [
            "Labels",
            f"{last.training_labels} for training" + f", {scoring} held out" * (scoring > 0),
        ],
        *of_model(Blueprint.of(settings, run.summary.classes), Decision()),
        ["Trained", f"{trained}, by the strategy {settings.strategy.name}, seed {settings.seed}"],
        ["Requests", "None were made" if settings.query.name == "none" else asked],
        ["Cycles", f"{len(cycles)} of {settings.cycles}"],
        ["Scored on", figures.scored_on(last)],
        ["Privacy", f"{protection(settings)} {NO_IMAGE_LEFT}"],
        ["Limits", LIMITS],
        ["Fingerprint", last.model_sha256[:16]],
    ]
