"""A site's request for labels: the query's picks, and random ones from the hold-out."""

import numpy as np
import torch

from frugalfed.client.local_run import LocalRun
from frugalfed.client.pick import Pick
from frugalfed.client.query.pool import Pool, Query, Surveying, choose, query_for
from frugalfed.client.query.random import at_random
from frugalfed.client.training.local_round import SiteData
from frugalfed.core.seeds import draw_seed, stream
from frugalfed.core.settings import whole_count
from frugalfed.nn.device import seeded
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet
from frugalfed.targets.labels import is_labelled


def request(run: LocalRun, task: messages.Request, packet: Packet) -> messages.Requested:
    cycle = task.cycle
    if (survey := _survey(run, task, packet)) is not None:
        return messages.Requested(count=0, owed=0, labelled=0, survey=survey)
    # A request that was made stands, whatever the model or the images have become since.
    ids = run.site.requested(cycle)
    if ids is None:
        picks, how = _choose(run, task, packet)
        run.site.request(cycle, picks, how)
        ids = [pick.image for pick in picks]
    run.await_labels(cycle)
    labelled, owed = run.site.progress(cycle)
    return messages.Requested(count=len(ids), owed=owed, labelled=labelled)


def _query(run: LocalRun) -> Query:
    return run.parts.query or query_for(run.settings, run.spec.form)


def _survey(run: LocalRun, task: messages.Request, packet: Packet) -> float | None:
    if task.consensus is not None or not packet.has("model"):
        return None
    if not isinstance(query := _query(run), Surveying):
        return None
    # From the last cycle's labels, so that a resumed run gets the same answer.
    data = run.data(run.pinned(task.cycle - 1))
    network = run.loaded(packet)
    return query.survey(Pool(data, network, run.settings)) if len(data.labelled) else None


def _choose(run: LocalRun, task: messages.Request, packet: Packet) -> tuple[list[Pick], str]:
    """The images to request, in order of id, and the query that chose them."""
    cycle = task.cycle
    wanted = run.settings.query
    candidates = run.site.candidates(cycle)
    images = run.sampled(candidates, cycle)
    unlabelled = np.flatnonzero(~is_labelled(images.labels))
    has_labels = len(unlabelled) < len(images.ids)
    held_out = run.site.hold_out_candidates()
    budget = wanted.labels_for(len(candidates.ids) + len(held_out))
    if run.site.request_limit is not None:
        budget = min(budget, run.site.request_limit)
    if not budget or (cycle == 1 and has_labels):
        return [], "random"
    network = run.loaded(packet) if cycle > 1 else run.network
    query = _query(run)
    # Before any label, only a frozen encoder knows something of the images.
    informed = has_labels or (bool(run.spec.encoder) and not getattr(query, "needs_labels", True))
    informed = informed and cycle > wanted.random_cycles
    query = query if informed else at_random
    if informed or cycle > 1:
        data = run.data(images)
    else:  # a random request looks at no image
        count = len(images.ids)
        data = SiteData.on(run.device, images.with_inputs(np.empty((count, 0)), np.arange(count)))
    pool = Pool(data, network, run.settings, task.consensus, trained=cycle > 1)
    rng = stream(run.settings.seed, run.site.name, cycle, "request")
    to_score: list[str] = []
    if held_out and (wanted.hold_out or not has_labels):
        possible = min(budget, len(pool) + len(held_out))
        count = min(possible // 2, whole_count(wanted.hold_out * possible))
        count = count if has_labels else max(count, run.site.hold_out_part(possible))
        to_score = list(run.site.hold_out_draw(max(count, budget - len(pool)), rng))
    with seeded(draw_seed(rng), run.device):
        picks = choose(query, pool, budget - len(to_score), rng)
    ids = [images.ids[row] for row in unlabelled[picks]]
    chosen = [Pick(key, rank=rank) for rank, key in enumerate(ids)]
    if cycle > 1:
        probs = network.score(pool.data.unlabelled.subset(torch.tensor(picks).long())).probs
        chosen = [
            Pick(pick.image, dict(zip(run.spec.classes, row, strict=True)), pick.rank)
            for pick, row in zip(chosen, probs.tolist(), strict=True)
        ]
    chosen += map(Pick, to_score)
    return sorted(chosen, key=lambda pick: pick.image), wanted.name if informed else "random"
