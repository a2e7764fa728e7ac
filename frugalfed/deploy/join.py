"""`site start`: keeps a site's worker and its node running."""

import logging
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from frugalfed.client.relay import hung_mark
from frugalfed.core.errors import InputError
from frugalfed.deploy.child import Child

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5


def keep_site(
    worker: Sequence[str | Path], node: Sequence[str | Path] | None, socket: Path
) -> None:
    """Run `frugalfed site worker` and `site node` with those arguments, until interrupted."""
    hung = hung_mark(socket)
    commands = {"worker": worker} | ({} if node is None else {"node": node})
    stacks = {name: ExitStack() for name in commands}
    children: dict[str, Child] = {}
    with ExitStack() as everything:
        for stack in stacks.values():
            everything.enter_context(stack)
        while True:
            if hung.exists() and "worker" in children:
                log.error("The worker missed a deadline, and is restarted.")
                children["worker"].process.kill()
                children["worker"].process.wait()
            hung.unlink(missing_ok=True)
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
