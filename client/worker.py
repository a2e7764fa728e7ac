"""Answers the server's tasks for one site. The same object serves simulation and deployment."""

import json
import logging
import traceback
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from frugalfed.client.holding import UNLABELLED, Holding, Site
from frugalfed.client.pick import Pick
from frugalfed.client.query.pool import Pool, Query, Surveying, choose
from frugalfed.client.query.random import at_random
from frugalfed.client.site.real_site import RealSite, run_state
from frugalfed.client.state import StateStore
from frugalfed.client.training.local_round import LocalRound, Objective, SiteData
from frugalfed.client.workbench import Workbench
from frugalfed.core.arrays import Floats
from frugalfed.core.errors import InputError, Refusal
from frugalfed.core.registry import OBJECTIVES, QUERIES
from frugalfed.core.seeds import draw_seed, stream
from frugalfed.nn.device import pick_device, return_freed_memory, seeded, using_threads
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.network import Network
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet, Run
from frugalfed.results.metrics import Tally

log = logging.getLogger(__name__)


class Worker:
    """`remote` says that replies leave the machine, so errors keep their details in its log."""

    def __init__(
        self,
        open_site: Callable[[Run], Site],
        state_folder: Callable[[Run], Path],
        bench: Workbench,
        *,
        write_through: bool = True,
        remote: bool = False,
    ) -> None:
        self._open_site, self._state_folder, self._bench = open_site, state_folder, bench
        self._write_through, self._remote = write_through, remote
        self._visit: _Visit | None = None

    def __call__(self, packet: Packet) -> Packet:
        try:
            _check_version(packet)
            task = packet.parse()
            if not isinstance(task, messages.Task):
                raise ValueError(f"A site cannot answer a message of kind {task.kind}.")
            if self._visit is None or self._visit.run != task.run:
                store = StateStore(self._state_folder(task.run), self._write_through)
                self._visit = _Visit(task.run, self._open_site(task.run), store, self._bench)
            with using_threads(task.run.settings.threads):
                return self._visit.answer(task, packet)
        except Exception as error:
            bad_input = isinstance(error, InputError)
            return Packet.of(messages.Failure(reason=self._reason(error), bad_input=bad_input))

    def _reason(self, error: Exception) -> str:
        bad_input = isinstance(error, InputError)
        if not self._remote:
            return str(error) if bad_input else traceback.format_exc()
        log.error("A task failed: %s", error, exc_info=not bad_input)
        if isinstance(error, Refusal):
            return str(error)
        return f"It raised {type(error).__name__}. The details are in that site's log."


def _check_version(packet: Packet) -> None:
    """Before the task is parsed, since another version may write it differently."""
    if (theirs := json.loads(packet.header)["run"].get("version")) != messages.VERSION:
        raise Refusal(
            f"It runs frugalfed {messages.VERSION}, and the server {theirs}. "
            "Install the same version on both."
        )


class _Visit:
    """One run at one site. Whatever it holds in memory can be rebuilt after a restart."""

    def __init__(self, run: Run, site: Site, store: StateStore, bench: Workbench) -> None:
        self.run, self._site, self._store, self._bench = run, site, store, bench
        self._settings = run.settings
        self._device = pick_device(run.settings.device)
        self._resident: tuple[int, SiteData] | None = None

    def answer(self, task: messages.Task, packet: Packet) -> Packet:
        if (sent := packet.backbone()) and (backbone := self._bench.backbone(self.run)):
            backbone.keep(self._site.stores, sent)
        match task:
            case messages.Hello():
                return Packet.of(self._introduce())
            case messages.Request():
                return Packet.of(self._request(task, packet))
            case messages.Pin():
                return Packet.of(self._pin(task.cycle))
            case messages.Train():
                return self._train(task, packet)
            case messages.Evaluate():
                return Packet.of(self._evaluate(task.cycle, packet))
            case messages.Save():
                self._store.save(task.accepted, keep={task.checkpointed})
            case messages.Finish():
                self._finish(packet)
        return Packet.of(messages.Done())

    def _inputs(self, holding: Holding) -> Holding:
        backbone = self._bench.backbone(self.run)
        return backbone.features(self._site.stores, holding) if backbone else holding

    def _data(self, holding: Holding) -> SiteData:
        return SiteData.on(self._device, self._inputs(holding))

    def _introduce(self) -> messages.Introduction:
        return messages.Introduction(
            site=self._site.name,
            classes=self._site.classes,
            device=str(self._device),
            is_real=self._site.is_real,
            problems=self._site.problems(),
        )

    def _request(self, task: messages.Request, packet: Packet) -> messages.Requested:
        cycle = task.cycle
        if (survey := self._survey(task, packet)) is not None:
            return messages.Requested(count=0, owed=0, labelled=0, survey=survey)
        # A request that was made stands, whatever the model or the images have become since.
        ids = self._site.requested(cycle)
        if ids is None:
            picks, how = self._choose(task, packet)
            self._site.request(cycle, picks, how)
            ids = [pick.image for pick in picks]
        labelled, owed = self._site.progress(cycle)
        return messages.Requested(count=len(ids), owed=owed, labelled=labelled)

    def _query(self) -> Query:
        wanted = self._settings.query
        return self._bench.query or QUERIES.build(wanted.name, wanted.options)

    def _survey(self, task: messages.Request, packet: Packet) -> float | None:
        if task.consensus is not None or packet.arrays is None:
            return None
        if not isinstance(query := self._query(), Surveying):
            return None
        # From the last cycle's labels, so that a resumed run gets the same answer.
        data = self._data(self._site.pinned(task.cycle - 1))
        network = self._bench.network(self.run)
        network.load(packet.weights())
        return query.survey(Pool(data, network, self._settings)) if len(data.labelled) else None

    def _choose(self, task: messages.Request, packet: Packet) -> tuple[list[Pick], str]:
        """The images to request, in order of id, and the query that chose them."""
        cycle = task.cycle
        holding, wanted = self._site.candidates(cycle), self._settings.query
        unlabelled = np.flatnonzero(holding.labels == UNLABELLED)
        has_labels = len(unlabelled) < len(holding.ids)
        held_out = self._site.hold_out_candidates()
        budget = wanted.labels_for(len(holding.ids) + len(held_out))
        if self._site.request_limit is not None:
            budget = min(budget, self._site.request_limit)
        if not budget or (cycle == 1 and has_labels):
            return [], "random"
        network = self._bench.network(self.run)
        if cycle > 1:
            network.load(packet.weights())
        query = self._query() if has_labels else at_random
        # The first request is random, and comes before any backbone.
        data = self._data(holding) if cycle > 1 else SiteData.on(self._device, holding)
        pool = Pool(data, network, self._settings, task.consensus)
        rng = stream(self._settings.seed, self._site.name, cycle, "request")
        to_score: list[str] = []
        if held_out and not has_labels:
            count = self._site.hold_out_part(min(budget, len(pool) + len(held_out)))
            drawn = rng.permutation(len(held_out))[: max(count, budget - len(pool))]
            to_score = [held_out[at] for at in drawn]
        with seeded(draw_seed(rng), self._device):
            picks = choose(query, pool, budget - len(to_score), rng)
        ids = [holding.ids[row] for row in unlabelled[picks]]
        chosen = [Pick(key, rank=rank) for rank, key in enumerate(ids)]
        if cycle > 1:
            probs = network.score(pool.data.unlabelled.subset(torch.tensor(picks).long())).probs
            chosen = [
                Pick(pick.image, dict(zip(self.run.classes, row, strict=True)), pick.rank)
                for pick, row in zip(chosen, probs.tolist(), strict=True)
            ]
        chosen += map(Pick, to_score)
        return sorted(chosen, key=lambda pick: pick.image), wanted.name if has_labels else "random"

    def _pin(self, cycle: int) -> messages.Holdings:
        labels = self._site.pinned(cycle).labels
        known = labels[labels != UNLABELLED]
        return messages.Holdings(
            label_counts=np.bincount(known, minlength=len(self.run.classes)).tolist(),
            unlabelled=len(labels) - len(known),
            held_out=len(self._site.held_out(cycle).ids),
            corrections=self._site.corrections(cycle),
        )

    def _train(self, task: messages.Train, packet: Packet) -> Packet:
        if self._resident is None or self._resident[0] != task.cycle:
            self._resident = task.cycle, self._data(self._site.pinned(task.cycle))
            return_freed_memory()
        objective: Objective = OBJECTIVES.build(task.plan.objective, task.plan.options)
        local = LocalRound(
            network=self._bench.network(self.run),
            received=packet.weights(),
            data=self._resident[1],
            settings=self._settings,
            epochs=task.plan.epochs,
            lr_scale=task.plan.lr_scale,
            rng=stream(self._settings.seed, self._site.name, task.cycle, task.round),
            state=self._store.get(task.accepted),
        )
        with seeded(draw_seed(local.rng), self._device):
            updates = [objective(local) for _ in range(task.plan.copies)]
        update, loss_sum = updates[-1], sum(each.loss_sum for each in updates)
        if not np.isfinite(loss_sum) or not all(each.weights.is_finite() for each in updates):
            raise Refusal("Training diverged. Lower train.lr, or set train.clip_norm.")
        if local.state:
            self._store.put(task.step, local.state, keep={task.accepted, task.checkpointed})
        reply = messages.Trained(
            digest=local.network.digest,
            labelled=update.labelled,
            pseudo_labelled=update.pseudo_labelled,
            class_counts=update.class_counts.tolist(),
            unlabelled=update.unlabelled,
            statistics=update.statistics,
            audit=None if update.guesses is None else self._site.audit(task.cycle, update.guesses),
            steps=sum(each.steps for each in updates),
            loss_sum=loss_sum,
            kept_state=bool(local.state),
        )
        return Packet.of(reply, messages.to_arrays(*(each.weights for each in updates)))

    def _evaluate(self, cycle: int, packet: Packet) -> messages.Evaluated:
        network = self._bench.network(self.run)
        network.load(packet.weights())
        held = self._inputs(self._site.held_out(cycle))
        return messages.Evaluated(
            tally=Tally.of(probabilities(network, held), held.labels, self._site.min_images)
        )

    def _finish(self, packet: Packet) -> None:
        self._site.keep_model(self._bench.network(self.run).saved(packet.weights()))
        self._store.clear()
        self._resident = None


def probabilities(network: Network, images: Holding) -> Floats:
    return (
        network.score(ImageSet.on(network.device, images.pixels, images.rows)).probs.cpu().numpy()
    )


def real_worker(site: Path, bench: Workbench, *, write_through: bool, remote: bool) -> Worker:
    return Worker(
        lambda run: RealSite(site, run),
        lambda run: run_state(site, run) / "training",
        bench,
        write_through=write_through,
        remote=remote,
    )
