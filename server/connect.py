"""Meets a run's sites, and agrees on the classes and the model."""

import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import torch
from flwr.serverapp import Grid

from frugalfed.aggregate.masked import roster_of
from frugalfed.core.errors import InputError, WaitingForApproval
from frugalfed.core.settings import Settings
from frugalfed.nn.build import build_model, encoder_of
from frugalfed.nn.device import CPU
from frugalfed.nn.network import ModelFactory
from frugalfed.protocol import messages
from frugalfed.protocol.roster import Member
from frugalfed.protocol.transport import POLL_SECONDS, GridTransport, introduction
from frugalfed.rounds.federation import Federation
from frugalfed.server.agreement import Agreement, agreed
from frugalfed.server.meeting import Introductions, greet

PATIENCE_SECONDS = 5  # before saying that the run waits for sites
APPROVAL_SECONDS = 5  # between looks at whether the sites have approved
NAMES_SHOWN = 10


def connect(
    grid: Grid,
    settings: Settings,
    *,
    run_id: str | None = None,
    model: ModelFactory | None = None,
    device: torch.device = CPU,
    note: Callable[[str], None] = print,
) -> Federation:
    """Wait for the run's sites, and return the handle that every strategy takes."""
    run = messages.RunSpec(id=run_id or uuid.uuid4().hex, settings=settings.for_sites())
    encoder = partial(encoder_of, settings, model)
    transport, run, (classes, form) = meet(grid, run, settings.site_count, note, encoder)
    built = build_model(settings, classes, model, device, form=form)
    return Federation.of(transport, run, built, note)


def meet(
    grid: Grid,
    run: messages.RunSpec,
    count: int,
    note: Callable[[str], None],
    encoder: Callable[[], str] = str,
) -> tuple[GridTransport, messages.RunSpec, Agreement]:
    """Wait for that many nodes, and learn their sites' names, keys and classes."""
    unnamed = {f"Node {node}": node for node in _wait_for_nodes(grid, count, note)}
    hellos = dict.fromkeys(unnamed, messages.Packet.of(messages.Hello(run=run)))
    nodes, sites = {}, {}
    for node, site in GridTransport(grid, unnamed).deliver(hellos, introduction):
        if site.site in sites:
            raise InputError(f"Two sites are named {site.site}. Give each a name of its own.")
        nodes[site.site], sites[site.site] = unnamed[node], site
    transport = GridTransport(grid, dict(sorted(nodes.items())))
    run = run.model_copy(update={"roster": roster_of(sites)})
    if all(site.classes for site in sites.values()):
        return transport, run, agreement_of(dict(sorted(sites.items())), note)
    roster = run.roster or tuple(Member(name=name) for name in sorted(sites))
    run = run.model_copy(update={"roster": roster, "encoder": encoder()})
    return transport, run, agreement_of(_once_approved(transport, run, note), note)


def _once_approved(
    transport: GridTransport, run: messages.RunSpec, note: Callable[[str], None]
) -> Introductions:
    told = None
    while True:
        try:
            return greet(transport, run, transport.members(), applying=True)
        except WaitingForApproval as waiting:
            if str(waiting) != told:
                told = str(waiting)
                note(told)
        time.sleep(APPROVAL_SECONDS)


def agreement_of(sites: Introductions, note: Callable[[str], None]) -> Agreement:
    """Note what the sites have said of themselves, and return what they have in common."""
    devices = defaultdict(list)
    for name, site in sites.items():
        devices[site.device].append(name)
    for used, names in devices.items():
        note(f"On {used}: {_some(names)}")
    if troubled := [f"{name} ({site.problems})" for name, site in sites.items() if site.problems]:
        note(f"Warning: `frugalfed site check` names problems at {_some(troubled)}.")
    return agreed({name: Agreement(site.classes, site.form) for name, site in sites.items()})


def _wait_for_nodes(grid: Grid, expected: int, note: Callable[[str], None]) -> list[int]:
    since, told = time.monotonic(), None
    while len(nodes := sorted(grid.get_node_ids())) < expected:
        if len(nodes) != told and time.monotonic() - since > PATIENCE_SECONDS:
            told = len(nodes)
            note(f"Waiting for sites: {told} of {expected} are connected.")
        time.sleep(POLL_SECONDS)
    if len(nodes) > expected:
        raise InputError(
            f"{len(nodes)} sites are connected, not {expected}. Name them all in sites=[...], "
            f"or for virtual ones set partition.sites={len(nodes)}."
        )
    return nodes


def _some(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more
