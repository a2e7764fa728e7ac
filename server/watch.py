"""Keeps a deployed run's board fresh: from the sites' replies, and by glances while it waits."""

import math
import time
from collections.abc import Collection, Mapping
from contextlib import suppress

from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet
from frugalfed.protocol.transport import collecting
from frugalfed.results.board import Board
from frugalfed.results.run_folder import RunFolder
from frugalfed.server.attempt import Attempt, Attempts
from frugalfed.server.directory import Connection

# A pause between glances is a share of the time since the last news, within these bounds.
GLANCE_SECONDS, GLANCE_SHARE = (0.1, 3.0), 0.05
SILENT_SECONDS = 7


class Watch:
    def __init__(self, attempts: Attempts, folder: RunFolder) -> None:
        self._attempts = attempts
        self._settings = folder.settings
        self._board = Board(folder)
        self._glance: Packet | None = None
        self._sent: dict[str, tuple[Attempt, Connection]] = {}
        self._heard_at: dict[str, float] = {}
        self._news_at = time.monotonic()

    def follow(self, task: Packet) -> None:
        """Glances are about the run and the cycle of its latest task."""
        latest = task.parse()
        assert isinstance(latest, messages.Task)
        glance = messages.Glance(run=latest.run, cycle=getattr(latest, "cycle", None))
        is_over = isinstance(latest, messages.Finish)
        self._glance = Packet.of(glance) if self._settings.is_deployed and not is_over else None

    def heard(self, site: str, task: Packet, reply: Packet) -> None:
        """Take what the reply to a task shows. An earlier glance would be older news."""
        if collecting(reply) is None:
            self._sent.pop(site, None)
        self._note(site, reply, is_admitted=getattr(task.parse(), "applying", True))

    def look(self, online: Mapping[str, Connection], busy: Collection[str] = ()) -> set[str]:
        """Glance at the sites that are due. Return those whose approval or stage has changed."""
        changed = {site for site in [*self._sent] if self._collect(site, online.get(site))}
        if self._glance is None:
            return changed
        shortest, longest = GLANCE_SECONDS
        now = time.monotonic()
        pause = min(max(GLANCE_SHARE * (now - self._news_at), shortest), longest)
        due = [
            site
            for site in sorted(online.keys() - self._sent.keys() - set(busy))
            if now - self._heard_at.get(site, -math.inf) >= pause
        ]
        tasks = [(self._glance, online[site].node, self._settings.deadline_seconds) for site in due]
        for site, attempt in zip(due, self._attempts.start(tasks, urgent=False), strict=True):
            self._sent[site] = attempt, online[site]
        return changed

    def _collect(self, site: str, connection: Connection | None) -> bool:
        attempt, sent_to = self._sent[site]
        if (reply := attempt.reply()) is None and connection == sent_to:
            if attempt.age() > SILENT_SECONDS:
                self._board.update(site, is_silent=True)
            return False
        del self._sent[site]
        if reply is None:  # its node has left, and the glance is lost
            return False
        self._heard_at[site] = time.monotonic()
        before = self._board.row(site)
        self._note(site, reply, is_admitted=False)
        after = self._board.row(site)
        return (before.approval, before.stage) != (after.approval, after.stage)

    def _note(self, site: str, reply: Packet, is_admitted: bool) -> None:
        """`is_admitted` says that only a site which has approved the run answers such a task."""
        before = self._board.row(site)
        with suppress(ValueError):  # whoever reads the reply names it as malformed
            changes = self._shown_by(reply.parse(), is_admitted, before.stage)
            self._board.update(site, **{"problem": None, "is_silent": False, **changes})
        after = self._board.row(site)
        if (before.labels, before.stage) != (after.labels, after.stage):
            self._news_at = time.monotonic()

    def _shown_by(
        self, reply: messages.Header, is_admitted: bool, stage: messages.Stage
    ) -> dict[str, object]:
        shown: dict[str, object] = {"approval": "given"} if is_admitted else {}
        match reply:
            case messages.SiteStatus():
                return {key: value for key, value in reply if key != "kind"}
            case messages.Failure(unapproved=True):
                return {"approval": "awaited", "stage": "idle", "labels": None}
            case messages.Failure():
                return {"problem": reply.reason}
            case messages.Working():
                return {}
            case messages.Introduction():
                return shown | {"version": reply.version}
            case messages.Requested():
                # In a private run its numbers are the run's own, and say nothing of the site.
                labels = None if self._settings.is_private else reply
                return shown | {"stage": reply.stage, "labels": labels, "features": None}
        return shown | {"stage": "idle" if stage == "computing" else stage, "features": None}
