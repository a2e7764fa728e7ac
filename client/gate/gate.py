"""Holds every task against a real site's policy. A refusal names its rule."""

from datetime import UTC, datetime
from pathlib import Path

from frugalfed.client.gate import approvals, credentials
from frugalfed.client.gate.describe import description, model_name, strategy_says, total_rounds
from frugalfed.client.gate.keys import FOLDER
from frugalfed.client.gate.policy import Policy
from frugalfed.client.interface import UNLABELLED
from frugalfed.client.local_run import LocalRun
from frugalfed.client.private.ledger import Ledger
from frugalfed.client.site import pinned
from frugalfed.client.site.config import SiteConfig
from frugalfed.core.errors import Refusal, Unapproved
from frugalfed.protocol import messages
from frugalfed.protocol.messages import RunSpec
from frugalfed.protocol.roster import Member, Roster, fingerprint


class Gate:
    """`remote` is false in a pilot, where one person holds every site's keys."""

    def __init__(self, site: Path, remote: bool) -> None:
        self._site, self._keys, self._remote = site, site / FOLDER, remote
        self._vouched: Roster = ()

    def admit(self, run: LocalRun, task: messages.Task) -> None:
        """The policy is read each time, so an edit holds from the next task on."""
        if isinstance(task, messages.Hello | messages.Finish):  # a run is agreed after its hello
            return
        policy = self.policy()
        _check_settings(policy, run.spec)
        if run.settings.is_private:  # only a trial: the first release is what charges it
            Ledger.read(self._keys).charge(run.spec, policy)
        if policy.encoders is not None and not (
            run.spec.encoder and {run.spec.encoder, model_name(run.spec)} & set(policy.encoders)
        ):
            raise _refusal("encoders", f"allows only frozen models on {_listed(policy.encoders)}")
        self._check_approval(policy, run.spec)
        if isinstance(task, messages.Train):
            _check_round(policy, task)
        if policy.min_labels and isinstance(task, messages.Pin | messages.Train):
            self._check_labels(policy.min_labels, run, task.cycle)

    def policy(self) -> Policy:
        return SiteConfig.read(self._site).policy

    def vouched(self, member: Member) -> Member:
        signs = self._remote and credentials.is_enrolled(self._keys)
        return credentials.signed(self._keys, member) if signs else member

    def _check_labels(self, fewest: int, run: LocalRun, cycle: int) -> None:
        """Ahead of the pin too, so that labels given after a refusal still count."""
        if pinned.file_of(self._site, run.spec.id, cycle).exists():
            labels = len(run.training_data(cycle).labelled)
        else:
            labels = int((run.site.candidates(cycle).labels != UNLABELLED).sum())
        if 0 < labels < fewest:
            raise _refusal("min_labels", f"trains only with {fewest} labels or more")

    def _check_approval(self, policy: Policy, run: RunSpec) -> None:
        roster = fingerprint(run.roster) if run.settings.secure and self._remote else None
        certified = roster is not None and credentials.is_enrolled(self._keys)
        if certified and run.roster != self._vouched:
            credentials.check_roster(self._keys, run.roster)
            self._vouched = run.roster
        if certified and roster and not policy.approval and approvals.pinned(self._site) is None:
            approvals.pin(self._site, roster)
        known = roster in (None, approvals.pinned(self._site))
        if known and not policy.approval:
            return
        code = run.hash()[: approvals.CODE_DIGITS]
        if (asked := approvals.find(self._site, run.id, code)) is None:
            asked = approvals.Application(
                code=code,
                run=run.id,
                asked_at=datetime.now(UTC),
                description=description(run),
                roster=roster,
            )
            approvals.keep(self._site, asked)
        if asked.approved_at is None:
            why = "policy.approval" if policy.approval else "a roster that it has not pinned"
            raise Unapproved(f"It awaits `frugalfed site approve`, because of {why}.")


def _check_settings(policy: Policy, run: RunSpec) -> None:
    settings = run.settings
    if policy.secure and not settings.secure:
        raise _refusal("secure", "requires secure sums. Add secure=true")
    if policy.epsilon and not settings.is_private:
        raise _refusal("epsilon", "allows only private runs. Add privacy.epsilon")
    if policy.min_labels and settings.is_private:
        raise _refusal("min_labels", "would show a private run an exact count. Set it to 0")
    for rule, allowed, name in (
        ("strategies", policy.strategies, settings.strategy.name),
        ("queries", policy.queries, settings.query.name),
    ):
        if allowed is not None and name not in allowed:
            raise _refusal(rule, f"allows only {_listed(allowed)}")
    if policy.max_rounds is not None and total_rounds(run) > policy.max_rounds:
        raise _refusal("max_rounds", f"allows {policy.max_rounds} rounds over all cycles")


def _check_round(policy: Policy, task: messages.Train) -> None:
    """A task must keep to the settings that were allowed or approved."""
    if (policy.approval or policy.max_rounds) and task.step > total_rounds(task.run):
        raise _refusal("max_rounds" if policy.max_rounds else "approval", "allows no extra round")
    if policy.approval or policy.strategies is not None:
        objectives = strategy_says(task.run, "objectives")
        if objectives is not None and task.objective not in objectives:
            rule = "approval" if policy.strategies is None else "strategies"
            raise _refusal(rule, "allows only the work of the run's own strategy")


def _refusal(rule: str, text: str) -> Refusal:
    return Refusal(f"Its policy.{rule} {text}.")


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(names) or "none"
