"""A site's part of a model's scores: from its whole hold-out, or from none of it."""

import numpy as np

from frugalfed.client import summing
from frugalfed.client.alone import trained_alone
from frugalfed.client.local_run import LocalRun
from frugalfed.client.summing import Part, probabilities
from frugalfed.core.arrays import Integers, NamedArrays
from frugalfed.core.errors import Refusal
from frugalfed.protocol import messages, sums
from frugalfed.protocol.messages import Packet
from frugalfed.protocol.weights import Weights
from frugalfed.results.score_terms import EARLIER_MODELS
from frugalfed.results.scoring import scoring_for


def evaluate(run: LocalRun, task: messages.Evaluate, packet: Packet, remote: bool) -> Part:
    """`remote` says that the reply leaves the machine. Otherwise nothing is withheld."""
    fewest = run.site.min_images if remote else 1
    offered = sums.zeros(task.terms)
    if "withheld" in task.terms:
        offered |= _of_hold_out(run, task, packet, fewest)
    if "changed" in task.terms:
        offered["changed"] = _changed(run, task, packet, fewest)
    return Part(messages.Summed(), summing.declared(task, offered))


def _of_hold_out(
    run: LocalRun, task: messages.Evaluate, packet: Packet, fewest_patients: int
) -> NamedArrays:
    held = run.site.held_out(task.cycle)
    labels = held.labels
    patients = np.arange(len(labels)) if held.patients is None else held.patients
    if len(np.unique(patients)) < fewest_patients:
        return {"withheld": np.array(len(labels))}
    others = {
        name: packet.weights(copy) for name, copy in EARLIER_MODELS.items() if name in task.terms
    }
    if "over_alone" in task.terms and (alone := _own_model(run, task, packet)) is not None:
        others["over_alone"] = alone
    scoring = scoring_for(run.spec.form, run.spec.classes)
    inputs = run.inputs(held)
    network = run.loaded(packet)
    probs = probabilities(network, inputs)
    answers = scoring.answers(probs)
    offered = scoring.tally(probs, labels, patients)
    offered["no_patients"] = np.array(int(run.site.patients_known == "none"))
    for name, weights in others.items():
        network.load(weights)
        theirs = scoring.answers(probabilities(network, inputs))
        offered[name] = scoring.changes(answers, theirs, labels, patients)
    return offered


def _changed(run: LocalRun, task: messages.Evaluate, packet: Packet, fewest: int) -> Integers:
    """Of the answers for the training cases, labelled or not: how many are new, and all of them.

    The unlabelled ones alone would not do, since a query takes the doubtful ones from them.
    """
    data = run.training_data(task.cycle)
    parts = [each for each in (data.labelled, data.unlabelled) if len(each)]
    if sum(map(len, parts)) < fewest:
        return np.zeros(2, np.int64)
    scoring = scoring_for(run.spec.form, run.spec.classes)
    network = run.loaded(packet)

    def answers() -> Integers:
        probs = [network.score(each).probs.cpu().numpy() for each in parts]
        return scoring.answers(np.concatenate(probs))

    now = answers()
    network.load(packet.weights(EARLIER_MODELS["gain"]))
    return np.array([np.count_nonzero(now != answers()), now.size])


def _own_model(run: LocalRun, task: messages.Evaluate, packet: Packet) -> Weights | None:
    """The model that this site's labels alone give, if it has any."""
    if not run.settings.compare_alone:  # the settings are what the site has approved
        raise Refusal("A task asked for a comparison, and the run has no compare_alone=true.")
    if not len(run.training_data(task.cycle).labelled):
        return None
    start = packet.given()
    return trained_alone(run, task.cycle, Weights.from_named(start) if start else None)
