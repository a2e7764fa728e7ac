"""What a run would ask of a site, in plain words."""

from collections.abc import Sequence
from typing import Any

from frugalfed.client.gate.audit import printable
from frugalfed.core.settings import NO_QUERY, SiteSettings
from frugalfed.data.cases import Form
from frugalfed.protocol.messages import RunSpec
from frugalfed.protocol.privacy import run_epsilon
from frugalfed.protocol.roster import FEWEST_SITES, fingerprint, names_of
from frugalfed.strategies.method import method_of, rounds_per_cycle

EXTRA_ROUNDS = (
    "This run has had all the rounds that were approved, and asks for as many again. That is to "
    "be expected only if a cycle was started again, as after an erasure. Ask the operator."
)


def strategy_says(run: RunSpec, name: str) -> Any:
    """What the strategy's own class declares, as installed here. A subclass may do otherwise."""
    return vars(method_of(run.settings)).get(name)


def total_rounds(run: RunSpec) -> int:
    return run.settings.cycles * rounds_per_cycle(run.settings)


def model_name(run: RunSpec) -> str:
    return str(run.settings.model.options.get("architecture") or run.settings.model.name)


def description(
    run: RunSpec, classes: Sequence[str], form: Form, deployed: bool, spent: float | None
) -> list[str]:
    """`spent` is the epsilon of all the site's private runs together, with this one."""
    settings = run.settings
    encoders = filter(None, (model_name(run), settings.model.options.get("beside")))
    part = f"only the head on {' and '.join(map(str, encoders))} (encoder {run.encoder})"
    lines = [
        *_purpose(run, classes, form),
        _labels(settings),
        f"It trains {part if run.encoder else model_name(run)} with the strategy "
        f"{settings.strategy.name}, for {total_rounds(run)} rounds in all.",
        *(_sent_exactly(run) if spent is None else _sent_with_noise(settings, spent)),
        "No image, file name or patient id is sent.",
        *_audience(run, deployed),
    ]
    return [printable(line) for line in lines]


def more_cycles(approved: int, run: RunSpec) -> str:
    total = run.settings.cycles
    return f"It was approved here up to cycle {approved}, and now asks to go on to cycle {total}."


def _purpose(run: RunSpec, classes: Sequence[str], form: Form) -> list[str]:
    project = f", of the project {run.settings.project}," if run.settings.project else ""
    aim = "which of these findings a case has" if form.findings else "to tell apart"
    lines = [f"Run {run.settings.name} ({run.id[:8]}){project} learns {aim}: {', '.join(classes)}."]
    if form.parts:
        lines.append(f"The names of a case's parts leave the site too: {', '.join(form.parts)}.")
    return lines


def _labels(settings: SiteSettings) -> str:
    if settings.query.name == NO_QUERY:
        return "It asks for no new labels."
    budget = settings.query.budget
    bound = "about" if settings.is_private else "up to"
    size = f"{budget:.0f} images" if budget >= 1 else f"{budget:.1%} of the site's images"
    return (
        f"It asks your experts to label {bound} {size} in each of {settings.cycles} cycles, "
        f"chosen by the query {settings.query.name}. Which images they are stays here."
    )


def _sent_exactly(run: RunSpec) -> list[str]:
    sends = strategy_says(run, "sends") or "what that strategy's own documentation says"
    lines = [
        f"In each round, this site sends {sends}.",
        "In each cycle, it sends its numbers of labels per class, and tables of how often the "
        "model and the one before are right on its held-out images.",
    ]
    if run.encoder:
        lines.append(
            "In each cycle, it sends sums of its images' features, and counts of how usual the "
            "images are, so that the model can tell an unfamiliar one."
        )
    if run.settings.compare_alone:
        lines.append(
            "In each cycle, it also trains a model on this site's labels alone. That model stays "
            "here, and the tables say how often it is right too."
        )
    lines.append(
        "The server learns how many images are labelled, weakly labelled, unlabelled and held out "
        "here, and how far the labelling and the features have come."
    )
    return lines


def _sent_with_noise(settings: SiteSettings, spent: float) -> list[str]:
    privacy = settings.privacy
    return [
        f"It is private at epsilon {run_epsilon(settings):g} and delta {privacy.delta:g} per "
        "patient, for the whole run. With it, this site's private runs come to epsilon "
        f"{spent:.2f}.",
        "All that this site sends has noise: counts of patients, sums over their features, and "
        "how often the model was right on held-out patients.",
        "The server also learns this site's stage: computing, labelling or done.",
    ]


def _audience(run: RunSpec, deployed: bool) -> list[str]:
    settings = run.settings
    names = ", ".join(names_of(run.roster))
    if not settings.secure:
        models = [f"The server says that the model goes to {names}."] if names else []
        return ["Nothing is masked: the server sees this site's own values.", *models]
    lines = [f"Sums are masked: the server learns only their totals over {names}."]
    if not settings.is_private and settings.secure_contributors < FEWEST_SITES:
        lines.append("If this is the only site with labels, a total shows its own values.")
    if deployed:
        lines.append(
            f"The fingerprint of that roster is {fingerprint(run.roster)}. Check by phone or in "
            "person that every site on it is real, and sees the same."
        )
    return lines
