"""A cycle's request for labels, and the wait for the answers."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import cast

from flwr.app import ArrayRecord

from frugalfed.core.errors import InputError
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Requested
from frugalfed.rounds.federation import Federation
from frugalfed.rounds.progress import Progress

LABEL_POLL_SECONDS = 10

# (cycle, labels owed per site, whether there is one to train on) -> whether to wait on. It sleeps.
KeepWaiting = Callable[[int, Mapping[str, int], bool], bool]


def wait_for_all(cycle: int, owed: Mapping[str, int], may_go_on: bool) -> bool:
    if owed:
        time.sleep(LABEL_POLL_SECONDS)
    return bool(owed)


def request_labels(
    federation: Federation, progress: Progress, keep_waiting: KeepWaiting = wait_for_all
) -> Progress:
    """Open this cycle's requests under the last cycle's model, and return when it may go on."""
    model = None
    if progress.weights is not None:
        carried = messages.record_of(progress.method_state, messages.GIVEN)
        model = ArrayRecord(dict(messages.to_arrays(progress.weights)) | dict(carried))
    progress, replies = _ask(federation, progress, model, send_model=True)
    lacks_news = False  # of a site that the cycle may need
    while True:
        owed = {site: reply.owed for site, reply in replies.items() if reply.owed}
        labelled_sites = sum(bool(reply.labelled) for reply in replies.values())
        enough = labelled_sites >= federation.aggregator.fewest_contributors
        waiting = keep_waiting(progress.cycle, owed, enough)
        if not (waiting or lacks_news):
            break
        # While people label, a site that is down must not keep the others' news back.
        progress, latest = _ask(federation, progress, model, send_model=False, poll=waiting)
        lacks_news = waiting and len(latest) < len(progress.sites)
        replies |= latest
    if not labelled_sites:
        raise InputError(
            "Every request ended without a label to train on. Import some labels, then resume."
        )
    federation.aggregator.check_contributors(labelled_sites)
    return progress


def _ask(
    federation: Federation,
    progress: Progress,
    model: ArrayRecord | None,
    send_model: bool,
    poll: bool = False,
) -> tuple[Progress, dict[str, Requested]]:
    """Without `send_model`, the model goes only to a site that missed it and says so."""
    task = messages.Request(run=federation.run, cycle=progress.cycle, consensus=progress.consensus)
    tasks = progress.reminding(task, progress.sites)
    exchange = federation.exchange(tasks, Requested, model if send_model else None)
    if model is not None:
        exchange.on_offer = {**exchange.on_offer, "model": lambda: model}
    deliver = federation.transport.poll if poll else federation.transport.deliver
    answers = deliver(exchange.packets, exchange.read)
    replies = {site: cast(Requested, each.header) for site, each in answers}
    surveys = [reply.survey for reply in replies.values() if reply.survey is not None]
    if progress.consensus is not None or not surveys:
        return progress, replies
    progress = replace(progress, consensus=sum(surveys) / len(surveys))
    return _ask(federation, progress, model, send_model)
