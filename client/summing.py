"""The tasks that a site answers with sums: counting and training."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from frugalfed.client.familiarity import familiarity_sums
from frugalfed.client.interface import SiteInputs
from frugalfed.client.local_run import LocalRun
from frugalfed.client.training.local_round import LocalRound, Objective, Sums, Update
from frugalfed.core.arrays import Floats, NamedArrays
from frugalfed.core.errors import Refusal
from frugalfed.core.registry import OBJECTIVES
from frugalfed.core.seeds import draw_seed, stream
from frugalfed.nn.device import seeded
from frugalfed.nn.image_set import ImageSet
from frugalfed.nn.network import Network
from frugalfed.protocol import averaging, bookkeeping, messages, sums
from frugalfed.protocol.census import census_of
from frugalfed.protocol.messages import Packet
from frugalfed.protocol.weights import Weights
from frugalfed.targets.labels import class_counts, is_labelled


class Unsummable(Refusal):
    """A failure that depends on the site's data. Under masks, only a count of them leaves."""

    def __init__(self, reason: str, header: messages.Reply | None = None) -> None:
        super().__init__(reason)
        self.header = header or messages.Summed()  # as the reply would have had it


@dataclass(frozen=True)
class Part:
    """A site's part of a sum, before it is encoded."""

    header: messages.Reply
    arrays: NamedArrays  # the task's terms, and no others
    models: list[Weights] = field(default_factory=list)

    def unmasked(self, task: messages.SumTask) -> Packet:
        reply = Packet.of(self.header, messages.sums_record(task.terms, self.arrays))
        return reply.adding(messages.to_arrays(*self.models)) if self.models else reply


def pin(run: LocalRun, task: messages.SumTask) -> Part:
    pinned = run.pinned(task.cycle)
    labels = pinned.labels
    held_out = run.site.held_out(task.cycle).labels
    known = labels[is_labelled(labels)]
    classes = len(run.spec.classes)
    weak = 0 if pinned.weak is None else is_labelled(pinned.weak.labels[~is_labelled(labels)]).sum()
    sizes = messages.Sizes(
        labelled=len(known),
        unlabelled=len(labels) - len(known),
        held_out=len(held_out),
        weak=int(weak),
    )
    counts = class_counts(known, classes)
    offered = census_of(counts, run.site.corrections(task.cycle) or (0, 0))
    if run.site.is_real:
        offered["hold_out_left"] = np.array([1, len(run.site.hold_out_candidates())])
    return Part(sizes, declared(task, offered, sizes))


def probabilities(network: Network, images: SiteInputs) -> Floats:
    return (
        network.score(ImageSet.on(network.device, images.values, images.rows)).probs.cpu().numpy()
    )


def train(run: LocalRun, task: messages.Train, packet: Packet) -> Part:
    data = run.training_data(task.cycle)
    if task.needs and not (len(data.labelled) or (task.needs == "images" and len(data.unlabelled))):
        return Part(messages.Summed(), sums.zeros(task.terms))
    objective: Objective = OBJECTIVES.build(task.objective, task.options)
    local = LocalRound(
        network=run.network,
        received=packet.weights(),
        data=data,
        settings=run.settings,
        epochs=task.epochs,
        lr_scale=task.lr_scale,
        rng=stream(run.settings.seed, run.site.name, task.cycle, task.round),
        state=run.store.get(task.accepted),
        given=packet.given(),
    )
    with seeded(draw_seed(local.rng), run.device):
        results = [objective(local) for _ in range(task.models or 1)]
    last = results[-1]
    models = [each.weights for each in results if isinstance(each, Update)]
    steps = sum(each.steps for each in results)
    loss = sum(each.loss_sum for each in results)
    header = messages.Summed(kept_state=bool(local.state))
    if not np.isfinite(loss) or not all(each.is_finite() for each in models):
        raise Unsummable("Training diverged. Lower train.lr, or set train.clip_norm.", header)
    audit = None if last.guesses is None else run.audit(task.cycle, last.guesses)
    offered = last.arrays if isinstance(last, Sums) else _terms_of(last, task, local.received)
    own = bookkeeping.arrays_of(steps, loss, audit)
    arrays = declared(task, {**offered, **own, **familiarity_sums(task.terms, local)}, header)
    if local.state:
        run.store.put(task.step, local.state, keep={task.accepted, task.checkpointed})
    if not task.models:
        return Part(header, arrays)
    update = (
        last
        if isinstance(last, Update)
        else Update(local.received, np.zeros(len(run.spec.classes), int))
    )
    report = messages.Trained(
        digest=local.network.digest,
        labelled=update.labelled,
        pseudo_labelled=update.pseudo_labelled,
        class_counts=update.class_counts.tolist(),
        unlabelled=update.unlabelled,
        steps=steps,
        loss_sum=loss,
        kept_state=bool(local.state),
        models=len(models),
    )
    return Part(report, arrays, models)


def _terms_of(update: Update, task: messages.Train, received: Weights) -> Mapping[str, ArrayLike]:
    images = update.labelled + update.pseudo_labelled + update.unlabelled
    means = averaging.of_model(task.terms, update.weights, received, images, update.labelled)
    others = sums.zeros({name: term for name, term in task.terms.items() if name not in means})
    counts = {
        "class_counts": update.class_counts,
        "pseudo_labelled": np.array(update.pseudo_labelled),
    }
    return others | means | counts | update.sums


def declared(
    task: messages.SumTask, offered: Mapping[str, ArrayLike], header: messages.Reply | None = None
) -> NamedArrays:
    try:
        return sums.declared(task.terms, offered)
    except sums.Unfit as problem:
        reason = f"Its reply does not fit what the method declared: {problem}."
        raise Unsummable(reason, header) from None
