"""The model card: what a model is, what it learnt from, and its limits."""

from pathlib import Path

from frugalfed.nn.blueprint import Blueprint
from frugalfed.nn.decision import Decision
from frugalfed.report import answers, figures
from frugalfed.report.figures import listed
from frugalfed.report.runs import StoredRun

MOST_LISTED = 30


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


def of_run(run: StoredRun) -> list[list[str]]:
    settings, cycles, data = run.settings, run.summary.cycles, run.settings.dataset
    last, scoring = cycles[-1], cycles[-1].labels - cycles[-1].training_labels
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
        ["Scored on", figures.scored_on(last, settings.is_private)],
        ["Privacy", _privacy(run)],
        ["Limits", answers.LIMITS],
        ["Fingerprint", last.model_sha256[:16]],
    ]


def _privacy(run: StoredRun) -> str:
    mode = "Plain: the server saw each site's own updates, counts and scores."
    if run.settings.secure:
        mode = "Secure sums: the server saw only totals over the sites."
    if (privacy := run.settings.privacy).epsilon is not None:
        noise = f"Differential privacy per patient, at epsilon {privacy.epsilon:g}"
        mode = f"{noise} and delta {privacy.delta:g}. The counts of labels have noise too."
        mode += " The server saw only totals over the sites." * run.settings.secure
    return f"{mode} No image left a site, but a model can give away something of its images."
