"""`site start` and `site node`: keep a site's worker and its SuperNode running."""

import logging
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from frugalfed.client.relay import hung_mark
from frugalfed.core.errors import InputError
from frugalfed.deploy import flower_node
from frugalfed.deploy.bundles import SiteBundle, read_site_bundle
from frugalfed.deploy.child import Child, free_port

log = logging.getLogger(__name__)

POLL_SECONDS, RETRY_SECONDS = 0.5, 3


def keep_node(folder: Path, socket: Path, port: int | None, proxy: str | None) -> None:
    """Until interrupted. Most obstacles pass by themselves, so it explains and tries again."""
    folder, bundle = folder.absolute(), read_site_bundle(folder)
    flower_node.use_proxy(proxy)
    told = last = None
    while True:
        problem = flower_node.diagnose(folder, bundle)
        if problem is None:
            refusal = _run_node(folder, bundle, socket.absolute(), port or free_port())
            # A server that has just started knows no key yet, so one refusal means nothing.
            problem, last = refusal if refusal == last else None, refusal
        if problem is not None and problem != told:
            log.error("%s Trying again until it works.", problem)
        told = problem
        time.sleep(RETRY_SECONDS)


def _run_node(folder: Path, bundle: SiteBundle, socket: Path, port: int) -> str | None:
    recent: deque[str] = deque(maxlen=20)
    connected, told = False, None
    with (
        tempfile.TemporaryDirectory() as home,
        Child(
            flower_node.node_command(folder, bundle, socket, port),
            {"FLWR_HOME": home},
            subprocess.PIPE,
        ) as node,
    ):
        for line in node.lines():
            recent.append(line)
            if flower_node.is_ending(line):
                node.expect_end()
            if "SuperNode ID" in line:
                connected = True
                log.info("Connected to %s as %s.", bundle.address, bundle.site)
            elif connected and "Connection attempt failed" in line:
                if (problem := flower_node.diagnose(folder, bundle)) and problem != told:
                    log.error("%s Trying again until it works.", told := problem)
            elif connected and "Connection successful" in line and told:
                log.info("Connected again.")
                told = None
            elif connected and "INFO" not in line and "Successfully installed" not in line:
                print(line, flush=True)
    if connected:
        log.warning("The connection ended; connecting again.")
        return None
    output = "\n".join(recent)
    return (
        flower_node.explain_exit(output, folder, bundle)
        or f"The SuperNode did not start:\n{output}\n"
    )


def keep_site(
    worker: Sequence[str | Path], node: Sequence[str | Path] | None, socket: Path
) -> None:
    """Run `frugalfed site worker` and `site node` with those arguments, until interrupted."""
    commands = {"worker": worker} | ({} if node is None else {"node": node})
    stacks = {name: ExitStack() for name in commands}
    children: dict[str, Child] = {}
    with ExitStack() as everything:
        for stack in stacks.values():
            everything.enter_context(stack)
        while True:
            if hung_mark(socket).exists() and "worker" in children:
                log.error("The worker missed a deadline, and is restarted.")
                children["worker"].process.kill()
                children["worker"].process.wait()
            hung_mark(socket).unlink(missing_ok=True)
            for name, arguments in commands.items():
                if name in children and children[name].alive():
                    continue
                if name in children:
                    status = children[name].process.returncode
                    if status == InputError.exit_status:
                        raise InputError(f"The {name} cannot run; its reason is above.")
                    log.warning("The %s ended with status %s; starting it again.", name, status)
                    stacks[name].close()
                command = [sys.executable, "-m", "frugalfed", "site", name, *arguments]
                children[name] = stacks[name].enter_context(Child(command))
            time.sleep(POLL_SECONDS)
