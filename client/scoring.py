"""A site's part of a model's scores, from its hold-out."""

from collections.abc import Callable

import numpy as np

from frugalfed.client import summing
from frugalfed.client.alone import trained_alone
from frugalfed.client.local_run import LocalRun
from frugalfed.client.summing import Part, probabilities
from frugalfed.core.arrays import Integers
from frugalfed.core.errors import Refusal
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet
from frugalfed.protocol.weights import Weights
from frugalfed.results.by_patient import of_answers
from frugalfed.results.metrics import Tally, sendable
from frugalfed.results.paired import changes


def evaluate(
    run: LocalRun, task: messages.Evaluate, packet: Packet, masked: bool, remote: bool
) -> Part:
    """`remote` says that the reply leaves the machine, and `masked` that only its total shows."""
    alone = _own_model(run, task, packet)
    network, held = run.loaded(packet), run.inputs(run.site.held_out(task.cycle))
    probs, labels, classes = probabilities(network, held), held.labels, len(run.spec.classes)
    least, totals = run.site.min_images, task.totals if masked else ()
    offered = Tally.of(probs, labels, least, totals=totals).sums()
    patients = np.arange(len(labels)) if held.patients is None else held.patients
    shown, pooled = sendable(labels, least, totals)

    def sent(sums_of: Callable[..., Integers], *answers: Integers) -> Integers:
        """As in the tally, pooled images count in the first row alone, which is of all classes."""
        whole, by_class = (
            sums_of(*(each[rows] for each in (*answers, labels, patients)), classes)
            for rows in (shown | pooled, shown)
        )
        return np.concatenate([whole[:1], by_class[1:]])

    offered["by_patient"] = sent(of_answers, now := probs.argmax(axis=1))
    earlier = packet.weights(1) if "gain" in task.terms else None
    for name, other in (("gain", earlier), ("over_alone", alone)):
        if other is not None:
            network.load(other)
            offered[name] = sent(changes, now, probabilities(network, held).argmax(axis=1))
        elif name in task.terms:
            offered[name] = np.zeros(task.terms[name].shape, np.int64)
    return Part(messages.Summed(), summing._declared(task, offered))


def _own_model(run: LocalRun, task: messages.Evaluate, packet: Packet) -> Weights | None:
    if "over_alone" not in task.terms:
        return None
    if not run.settings.compare_alone:  # the settings are what the site has approved
        raise Refusal("A task asked for a comparison, and the run has no compare_alone=true.")
    if not (run.site.held_out(task.cycle).ids and len(run.training_data(task.cycle).labelled)):
        return None
    start = packet.given()
    return trained_alone(run, task.cycle, Weights.from_named(start) if start else None)
