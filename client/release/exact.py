"""A site's way of releasing what rests on its patients, and its plainest form."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from frugalfed.client import requesting, scoring, summing
from frugalfed.client.gate.gate import Gate
from frugalfed.client.gate.policy import Policy
from frugalfed.client.local_run import LocalRun
from frugalfed.client.summing import Part
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet


@dataclass(frozen=True)
class Outlet:
    """Where a site's replies go, and what guards them."""

    remote: bool  # whether they leave this machine
    gate: Gate | None  # a virtual site has none
    replies: Path  # for those that the run may ask for again
    keys: Path  # at a real site, this folder outlasts runs

    def policy(self) -> Policy:
        return Policy() if self.gate is None else self.gate.policy()


class Release:
    """Sends exact values as they are. Subclasses add noise or masks."""

    def __init__(self, run: LocalRun, outlet: Outlet) -> None:
        self.run = run
        self.outlet = outlet

    def greeting(self) -> messages.Introduction:
        """All that a run learns of a site that has not approved it."""
        return messages.Introduction(site=self.run.site.name, is_real=self.run.site.is_real)

    def introduction(self) -> messages.Introduction:
        run = self.run
        features = f", with features in {run.precision}" if run.settings.model.frozen else ""
        more = {
            "classes": run.site.classes,
            "form": run.site.form,
            "device": f"{run.device}{features}",
            "problems": self.problems(),
        }
        return self.greeting().model_copy(update=more)

    def problems(self) -> int:
        """How many `site check` finds, unless the site lets no exact count leave."""
        return 0 if self.outlet.policy().epsilon else self.run.site.problems()

    def request(self, task: messages.Request, packet: Packet) -> messages.Requested:
        return requesting.request(self.run, task, packet)

    def part(self, task: messages.SumTask, packet: Packet) -> Part:
        """The site's values for the task's terms."""
        if isinstance(task, messages.Train):
            return summing.train(self.run, task, packet)
        if isinstance(task, messages.Evaluate):
            return scoring.evaluate(self.run, task, packet, self.outlet.remote)
        return summing.pin(self.run, task)

    def sums(self, task: messages.SumTask, packet: Packet) -> Packet:
        """That part, as it leaves."""
        return self.part(task, packet).unmasked(task)

    def finish(self) -> None:
        shutil.rmtree(self.outlet.replies, ignore_errors=True)
