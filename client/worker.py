"""Answers the server's tasks for one site. The same object serves simulation and deployment."""

import json
import logging
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from frugalfed.client import activity, glance
from frugalfed.client.gate.gate import Gate
from frugalfed.client.gate.keys import FOLDER
from frugalfed.client.interface import Site
from frugalfed.client.local_run import Lacking, LocalRun
from frugalfed.client.parts import Parts
from frugalfed.client.release.choice import release_for
from frugalfed.client.release.exact import Outlet, Release
from frugalfed.client.sent_log import logging_replies
from frugalfed.client.site.real_site import RealSite, run_state
from frugalfed.client.state import StateStore
from frugalfed.core.errors import InputError, Refusal, Unapproved, explained, machine_trouble
from frugalfed.core.parallel import recording_long_jobs
from frugalfed.nn.device import using_threads
from frugalfed.nn.gpu import working_on
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet, RunSpec

log = logging.getLogger(__name__)


class Worker:
    """Every task comes in, and every reply goes out, through `__call__`.

    A real site has a `folder`, which outlasts runs. Another thread may bring a glance at any time.
    `remote` says that replies leave the machine, so errors keep their details in its log.
    """

    def __init__(
        self,
        open_site: Callable[[RunSpec], Site],
        state_folder: Callable[[RunSpec], Path],
        parts: Parts,
        *,
        write_through: bool = True,
        remote: bool = False,
        folder: Path | None = None,
    ) -> None:
        self._open_site = open_site
        self._state_folder = state_folder
        self._parts = parts
        self._write_through = write_through
        self._remote = remote
        self._folder = folder
        self._gate = None if folder is None else Gate(folder, remote)
        self._open: tuple[LocalRun, Release] | None = None

    def __call__(self, packet: Packet) -> Packet:
        try:
            task = _task_of(packet)
            if isinstance(task, messages.Glance):
                return Packet.of(self._status(task))
            run, release = self._opened(task.run)
            with using_threads(run.settings.threads), working_on(run.device), self._shown(run):
                if self._gate is not None:
                    self._gate.admit(run, task, packet)
                    if self._gate.withholds_introduction(task):
                        return Packet.of(release.greeting())
                return _answer(run, release, task, packet)
        except Lacking as lack:
            return Packet.of(messages.Needs(what=lack.what))
        except Exception as error:
            failure = messages.Failure(
                reason=self._reason(error, quiet=packet.kind == "glance"),
                bad_input=isinstance(error, InputError),
                unapproved=isinstance(error, Unapproved),
            )
            return Packet.of(failure)

    def work_ahead(self) -> bool:
        """Do a step of what the latest run will need next. False if nothing is left."""
        if self._open is None:
            return False
        run = self._open[0]
        try:
            with using_threads(run.settings.threads), working_on(run.device):
                return run.work_ahead()
        except Exception as error:  # the task that needs this work meets the fault, and reports it
            log.warning("Work ahead has stopped: %s", explained(error) or repr(error))
            return False

    def _status(self, task: messages.Glance) -> messages.SiteStatus:
        if self._folder is None:
            return messages.SiteStatus(approval="given")
        return glance.status(self._folder, task, self._outlet(task.run))

    def _shown(self, run: LocalRun) -> AbstractContextManager[None]:
        """A deployed site's long jobs show on its own page, and to a glance."""
        if self._folder is None or not self._remote:
            return nullcontext()
        return recording_long_jobs(partial(activity.recording, self._folder, run.spec.id))

    def _opened(self, spec: RunSpec) -> tuple[LocalRun, Release]:
        if self._open is None or self._open[0].spec != spec:
            store = StateStore(self._state_folder(spec), self._write_through)
            run = LocalRun(spec, self._open_site(spec), store, self._parts)
            self._open = run, release_for(run, self._outlet(spec))
        return self._open

    def _outlet(self, spec: RunSpec) -> Outlet:
        state = self._state_folder(spec).parent
        keys = (self._folder or state) / FOLDER
        return Outlet(remote=self._remote, gate=self._gate, replies=state / "replies", keys=keys)

    def _reason(self, error: Exception, quiet: bool) -> str:
        message = explained(error)
        if not self._remote:
            return message or traceback.format_exc()
        if not quiet:  # glances come every few seconds, and the next task meets the same fault
            log.error("A task failed: %s", message or error, exc_info=message is None)
        if isinstance(error, Refusal):
            return str(error)
        cause = machine_trouble(error) or f"It raised {type(error).__name__}."
        return f"{cause} The details are in that site's log."


def _answer(run: LocalRun, release: Release, task: messages.Task, packet: Packet) -> Packet:
    """All that rests on the site's patients goes through `release`."""
    if packet.has("encoder"):
        run.keep_encoder(packet.encoder())
    if isinstance(task, messages.Request | messages.Pin):
        run.site.recall(task.pinned)
    match task:
        case messages.Hello():
            return Packet.of(release.introduction())
        case messages.Request():
            return Packet.of(release.request(task, packet))
        case messages.SumTask():
            return release.sums(task, packet)
        case messages.Prepare():
            run.need_encoder()
        case messages.Save():
            run.store.save(task.accepted, keep={task.checkpointed})
        case messages.Publish():
            run.publish(task.cycle, packet.weights(), task.description)
        case messages.Finish():
            release.finish()
            run.finish()
    return Packet.of(messages.Done())


def _task_of(packet: Packet) -> messages.Task:
    """The protocol is checked first, since another one may write a task differently."""
    run = json.loads(packet.header)["run"]
    if run.get("protocol") != messages.PROTOCOL:
        raise Refusal(
            f"It runs frugalfed {messages.VERSION}, and the server {run.get('version')}, "
            "which speaks another protocol. Upgrade the older one."
        )
    if not isinstance(task := packet.parse(), messages.Task):
        raise ValueError(f"A site cannot answer a message of kind {task.kind}.")
    return task


def folder_worker(site: Path, parts: Parts, *, write_through: bool, remote: bool) -> Worker:
    """Its replies are not logged."""
    return Worker(
        lambda run: RealSite(site, run),
        lambda run: run_state(site, run) / "training",
        parts,
        write_through=write_through,
        remote=remote,
        folder=site,
    )


def real_worker(
    site: Path, parts: Parts, *, write_through: bool, remote: bool
) -> Callable[[Packet], Packet]:
    worker = folder_worker(site, parts, write_through=write_through, remote=remote)
    return logging_replies(worker, site)
