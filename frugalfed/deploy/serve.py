"""`federation start`: keeps the SuperLink running as the record says, and its runs going."""

import logging
import shutil
import socket
import subprocess
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from frugalfed.core.errors import FrugalfedError, InputError
from frugalfed.core.files import locked, write_json
from frugalfed.deploy import certificates
from frugalfed.deploy.child import Child, free_port, is_listening
from frugalfed.deploy.events import Events
from frugalfed.deploy.link_output import is_routine, without_lost_connections
from frugalfed.deploy.presence import Presence
from frugalfed.deploy.run_queue import RunQueue
from frugalfed.deploy.server_state import ServerState
from frugalfed.flower.commands import Control, superlink_command
from frugalfed.flower.own_link import OwnLink
from frugalfed.protocol.membership import RECORD_FILE, Record

log = logging.getLogger(__name__)

POLL_SECONDS, RETRY_SECONDS = 0.5, 5
RENEW_WITHIN = timedelta(days=30)


def certificate_warning(bundle: Path) -> str | None:
    expires = certificates.expiry(bundle / "server.pem")
    if expires - datetime.now(UTC) > RENEW_WITHIN:
        return None
    verb = "is valid only until" if expires > datetime.now(UTC) else "expired on"
    return f"The certificate {verb} {expires:%Y-%m-%d}. Run `frugalfed federation renew`."


def serve(
    folder: Path, port: int | None, listen: str | None = None, events: Events | None = None
) -> None:
    """Until interrupted. Runs that were going then go on at the next start."""
    state, record = ServerState(folder), Record.of(folder)
    everywhere = "::" if ":" in record.host else "0.0.0.0"
    host, port = listen or ("127.0.0.1" if record.is_loopback else everywhere), port or record.port
    with locked(state.lock_file, f"{folder} is being served already. See `frugalfed status`."):
        _check_port(host, port)
        if record.insecure:
            log.warning("Insecure: nothing is encrypted, and anyone who reaches the port can join.")
        queue = RunQueue(state, events or Events())
        while True:
            try:
                _serve_once(state, queue, f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
            except (FrugalfedError, OSError) as error:
                log.error("%s", error)
                time.sleep(RETRY_SECONDS)


def _check_port(host: str, port: int) -> None:
    """The last server's SuperLink may take a moment to let go of it."""
    for attempts_left in reversed(range(10)):
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            return socket.create_server((host, port), family=family).close()
        except OSError as error:
            if not attempts_left or isinstance(error, PermissionError):
                raise InputError(
                    f"Cannot listen on port {port} of {host} ({error.strerror}). Free it, or "
                    "give --port another and forward the first to it."
                ) from None
            time.sleep(1)
    return None


def _serve_once(state: ServerState, queue: RunQueue, fleet: str) -> None:
    """Until the SuperLink dies, or the record or the certificate changes."""
    bundle, watched = state.bundle, _watched(state.bundle)
    record, control_port = Record.of(bundle), free_port()
    if not record.insecure and (warning := certificate_warning(bundle)):
        log.warning(warning)
    shutil.rmtree(state.flower_home, ignore_errors=True)  # Flower unpacks every run's app there
    Control.write(state.flower_home, control_port, None if record.insecure else bundle / "ca.crt")
    control = OwnLink(state.flower_home)
    command = superlink_command(bundle, record.insecure, fleet, control_port)
    variables = {"FLWR_HOME": str(state.flower_home), "FLWR_LOG_LEVEL": "WARNING"}
    with Child(command, variables, subprocess.PIPE) as link:
        ready = threading.Event()
        threading.Thread(target=_relay_output, args=(link, ready), daemon=True).start()
        while not is_listening(control_port):
            if not link.alive():
                raise FrugalfedError("The SuperLink did not start; its reason is above.")
            time.sleep(0.1)
        # With an expired certificate nothing can call the SuperLink, but it tells sites the cause.
        if _is_valid(bundle, record):
            keys = {} if record.insecure else record.sites
            write_json(state.nodes_file, {name: control.add(key) for name, key in keys.items()})
            ready.set()
            log.info("Serving %s at %s", ", ".join(record.sites) or "no site", record.address)
        presence = Presence(state)
        while link.alive() and _watched(bundle) == watched:
            if _is_valid(bundle, record):
                queue.step(control)
                presence.note()
            elif ready.is_set():  # it has expired just now
                ready.clear()
                log.error(certificate_warning(bundle))
            time.sleep(POLL_SECONDS)
        if link.alive():
            queue.excuse()
        log.info(
            "The %s; starting again.", "record has changed" if link.alive() else "SuperLink ended"
        )


def _is_valid(bundle: Path, record: Record) -> bool:
    return record.insecure or certificates.expiry(bundle / "server.pem") > datetime.now(UTC)


def _relay_output(link: Child, ready: threading.Event) -> None:
    """A site that is turned away tries again every few seconds, which is worth one line."""
    told = set()
    for line in without_lost_connections(link.lines()):
        if not is_routine(line):
            print(line, flush=True)
        elif "No SuperNode found" in line and ready.is_set() and line not in told:
            told.add(line)
            log.warning("Turned away a key that is unknown or revoked.")


def _watched(bundle: Path) -> list[bytes]:
    return [
        path.read_bytes()
        for name in (RECORD_FILE, "server.pem")
        if (path := bundle / name).exists()
    ]
