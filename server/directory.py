"""Which of a deployment's sites are connected, and as which Flower node."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from flwr.serverapp import Grid

from frugalfed.core.settings import ALL_SITES, Settings, site_name
from frugalfed.protocol import messages
from frugalfed.protocol.membership import Record, as_pem, is_federation
from frugalfed.protocol.transport import Rejected, header_of
from frugalfed.server.attempt import Attempt, Attempts

HELLO_AGAIN_SECONDS = 5


class Connection(NamedTuple):
    node: int
    since: str  # a node keeps its id when it connects again


def members_of(settings: Settings, record: Record | None) -> list[str]:
    """A run's sites in order of name. `record` is None without a federation's folder."""
    named = settings.sites
    if record is None:
        return sorted(set(named or map(site_name, range(settings.partition.sites))))
    return sorted(record.sites if named in ((), (ALL_SITES,)) else record.sites.keys() & named)


class Directory:
    """A site is known by its key. Only without node authentication is its own word taken."""

    def __init__(
        self,
        grid: Grid,
        attempts: Attempts,
        settings: Settings,
        run: messages.RunSpec,
        note: Callable[[str], None],
    ) -> None:
        self._grid, self._settings, self._run, self._note = grid, settings, run, note
        self._attempts = attempts
        self._claims: dict[Connection, str] = {}
        self._hellos: dict[Connection, Attempt] = {}
        self._told: set[str] = set()

    def members(self) -> list[str]:
        record = self._record()
        names = members_of(self._settings, record)
        for name in sorted(record.sites.keys() - set(names)) if record else ():
            self._tell(
                f"{name} is in the federation, but not in this run's sites=[...]. To let it "
                "join, stop the run, add it to `sites` in the run's config.yaml, and resume."
            )
        return names

    def online(self) -> dict[str, Connection]:
        nodes = sorted(self._grid.get_nodes(), key=lambda node: node.node_id)
        connections = [Connection(node.node_id, node.last_activated_at) for node in nodes]
        if (record := self._record()) is not None and not record.insecure:
            names = {as_pem(key): name for name, key in record.sites.items()}
            keyed = zip((node.public_key for node in nodes), connections, strict=True)
            return {names[key]: connection for key, connection in keyed if key in names}
        found: dict[str, Connection] = {}
        for each in connections:
            if (name := self._claim(each)) is not None and found.setdefault(name, each) != each:
                self._tell(f"Two nodes call themselves {name}, and only one gets work.")
        for name in found.keys() - set(record.sites if record else self.members()):
            self._tell(
                f"{name} is connected, but is not in this run's sites=[...] or partition.sites."
            )
        return found

    def _record(self) -> Record | None:
        superlink = self._settings.superlink
        return Record.of(Path(superlink)) if superlink and is_federation(superlink) else None

    def _claim(self, node: Connection) -> str | None:
        hello = self._hellos.get(node)
        if node not in self._claims and hello is not None and (reply := hello.reply()) is not None:
            try:
                self._claims[node] = header_of(reply, messages.Introduction).site
            except Rejected as reason:
                self._tell(f"Node {node.node}: {reason}")
                hello = None if hello.age() > HELLO_AGAIN_SECONDS else hello
        if node not in self._claims and hello is None:
            task = messages.Packet.of(messages.Hello(run=self._run))
            (self._hellos[node],) = self._attempts.start(
                [(task, node.node, self._settings.deadline_seconds)]
            )
        return self._claims.get(node)

    def _tell(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._note(text)
