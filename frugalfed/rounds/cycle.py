"""The steps of a cycle, and the one loop over its rounds."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from frugalfed.core.errors import FrugalfedError, InputError
from frugalfed.core.settings import NO_QUERY
from frugalfed.nn.description import Description, Origin
from frugalfed.protocol import messages, privacy
from frugalfed.protocol.census import Census
from frugalfed.rounds import noised
from frugalfed.rounds.federation import Federation
from frugalfed.rounds.own_models import OwnModelsRound
from frugalfed.rounds.pins import Pins, adds_up
from frugalfed.rounds.progress import Progress
from frugalfed.rounds.requests import KeepWaiting, request_labels
from frugalfed.rounds.training import TrainingRound
from frugalfed.strategies.method import Method, Metrics, method_of

# (progress, the round's metrics, whether its model is due a score) -> the progress to go on with
BetweenRounds = Callable[[Progress, Metrics, bool], Progress]


def no_progress(federation: Federation) -> Progress:
    return Progress(federation.run.digest + federation.run.encoder, federation.members())


def resumed(federation: Federation, stored: Progress) -> Progress:
    """A checkpoint's progress, if it is of this model and these sites."""
    fresh = no_progress(federation)
    same_sites = federation.transport.members_change or stored.sites == fresh.sites
    same_model = stored.digest in (None, fresh.digest) and federation.network.layout.fits(
        stored.model
    )
    if not (same_model and same_sites):
        raise FrugalfedError(
            "The model, the classes or the sites are not those of the checkpoint, whose sites "
            f"are {', '.join(stored.sites)}. Restore them, or start a new run."
        )
    # A site that has joined since waits for the next cycle.
    sites = [site for site in fresh.sites if site in stored.sites]
    return replace(stored, digest=fresh.digest, sites=sites)


def begin(
    federation: Federation, progress: Progress, cycle: int, keep_waiting: KeepWaiting | None
) -> Progress:
    """Take in the sites as they are now, ask them for labels, and set the cycle's first weights.

    With no `keep_waiting`, no label is asked for.
    """
    progress = replace(
        progress, cycle=cycle, sites=federation.members(), accepted={}, cycle_pins=None
    )
    if cycle == 1 and not federation.aggregator.is_exact:
        noised.check_patients(federation, progress)
    if keep_waiting is not None and federation.settings.query.name != NO_QUERY:
        progress = request_labels(federation, progress, keep_waiting)
    return replace(progress, weights=federation.first_weights(cycle, progress.weights))


def pin(federation: Federation, progress: Progress) -> Progress:
    """Have the sites fix what they train on. One that has not done so is asked once a round."""
    before = progress.cycle_pins
    known = {} if before is None else before.replies
    missing = [site for site in progress.sites if site not in known]
    if before is not None and (not missing or before.asked_after == progress.done):
        return progress
    aggregator = federation.aggregator
    cycle = progress.cycle
    terms = aggregator.census_terms(federation.run)
    task = messages.Pin(
        run=federation.run, cycle=cycle, terms=terms, attempt=progress.attempt, step=cycle
    )
    tasks = progress.reminding(task, missing)
    exchange = federation.exchange(
        tasks, messages.Sizes, possible=partial(adds_up, federation.run.form)
    )
    found = dict(federation.replies(exchange, have=len(known)))
    pins = Pins.of({**known, **found}, aggregator, task, progress.done)
    sizes = pins.census.sizes.values()
    aggregator.check_contributors(sum(bool(own.labelled or own.weak) for own in sizes))
    if before is None and aggregator.is_exact:
        _check_labels(federation, pins.census, cycle)
    pinned = {**progress.pinned, **dict.fromkeys(found, cycle)}
    return replace(progress, cycle_pins=pins, pinned=pinned)


def next_round(
    federation: Federation, progress: Progress, method: Method, round_: int
) -> TrainingRound:
    kind = OwnModelsRound if method.needs_each_site else TrainingRound
    return kind(federation, pin(federation, progress), method, round_)


def train(
    federation: Federation, progress: Progress, between_rounds: BetweenRounds | None = None
) -> tuple[Progress, Metrics]:
    """Run the cycle's remaining rounds. Return the progress after the last, and its metrics."""
    method = method_of(federation.settings)(federation.setup)
    round_ = progress.done % method.rounds
    method.begin(progress.cycle, {} if round_ else progress.method_state)
    if round_:
        method.load_state(progress.method_state)
    while True:
        round_ += 1
        training = next_round(federation, progress, method, round_)
        progress, own = training.finish(federation.replies(training.exchange))
        labels = progress.pins.census.labels
        metrics: Metrics = {"cycle": progress.cycle, "round": round_, "labels": labels}
        metrics = metrics | own | ({"left_out": sorted(training.absent)} if training.absent else {})
        if round_ == method.rounds:
            description = _description(federation, progress, method)
            progress = replace(progress, method_state=method.carried(), description=description)
            return progress, metrics
        if between_rounds is not None:
            progress = replace(progress, method_state=method.state())
            progress = between_rounds(progress, metrics, method.evaluation_due(round_))


def save_site_state(federation: Federation, progress: Progress) -> None:
    """Have sites put on disk any accepted state that the checkpoint does not yet cover."""
    saved = progress.checkpointed
    tasks = {
        site: messages.Save(run=federation.run, accepted=step, checkpointed=saved.get(site))
        for site, step in progress.accepted.items()
        if saved.get(site) != step
    }
    list(federation.replies(federation.exchange(tasks, messages.Done)))


def _description(federation: Federation, progress: Progress, method: Method) -> Description:
    """Of the model that the cycle has ended with."""
    settings = federation.settings
    description = method.description(progress.pins.census)
    description = description.knowing(description.familiar or progress.description.familiar)
    origin = Origin(run=settings.name, run_id=federation.run.id, cycle=progress.cycle)
    epsilon = privacy.run_epsilon(settings, progress.cycle) if settings.is_private else None
    return description.of_run(origin, epsilon, settings.privacy.delta)


def _check_labels(federation: Federation, census: Census, cycle: int) -> None:
    counts = census.label_counts
    weak = census.together.weak
    if weak and not method_of(federation.settings).uses_weak_labels:
        federation.note(
            f"strategy={federation.settings.strategy.name} treats the {weak:,} cases with a weak "
            "label as unlabelled. experiment=medical learns from those labels."
        )
    elif weak:
        return
    if not census.together.labelled:
        raise InputError("No site has a label. Label some images, or add query=logo to ask.")
    classes = federation.run.classes
    if missing := [name for name, count in zip(classes, counts, strict=True) if not count]:
        federation.note(
            f"Warning: in cycle {cycle} no site has a label for these classes, "
            f"so the model cannot learn them: {', '.join(missing)}."
        )
