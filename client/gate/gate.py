"""Holds every task against a real site's policy and approvals. A refusal names its rule."""

from datetime import UTC, datetime
from pathlib import Path

from frugalfed.client.gate import approvals, credentials, rules
from frugalfed.client.gate.approvals import Application
from frugalfed.client.gate.describe import EXTRA_ROUNDS, description, more_cycles, total_rounds
from frugalfed.client.gate.keys import FOLDER
from frugalfed.client.gate.policy import Policy
from frugalfed.client.gate.served import END, RENEWAL, Entry, Served, work_of
from frugalfed.client.gate.terms import check_terms
from frugalfed.client.local_run import Lacking, LocalRun
from frugalfed.client.private.ledger import Ledger
from frugalfed.client.site import pinned
from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.patients import why_unknown
from frugalfed.client.site.scan import scan
from frugalfed.core.errors import Refusal, Unapproved
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet, RunSpec
from frugalfed.protocol.roster import Member, Roster, fingerprint, names_of
from frugalfed.targets.labels import is_labelled

ROUNDING = 1e-6  # of an epsilon


class Gate:
    """`remote` is false in a pilot, where one person holds every site and nothing leaves."""

    def __init__(self, site: Path, remote: bool) -> None:
        self._site = site
        self._keys = site / FOLDER
        self._remote = remote
        self._vouched: tuple[str, Roster] | None = None  # the last run and roster found sound

    def policy(self) -> Policy:
        return SiteConfig.read(self._site).policy

    def withholds_introduction(self, task: messages.Task) -> bool:
        """A hello that needs no approval gets the site's name, version and public keys alone."""
        return self._remote and isinstance(task, messages.Hello) and not task.applying

    def vouched(self, run: RunSpec, member: Member) -> Member:
        return credentials.signed(self._keys, run.id, member) if self._remote else member

    def admit(self, run: LocalRun, task: messages.Task, packet: Packet) -> None:
        """Raise unless the site may answer. An edit of the policy holds from the next task on."""
        if isinstance(task, messages.Finish):
            self._end(run.spec)
            return
        if isinstance(task, messages.Hello) and not task.applying:
            return
        policy = self.policy()
        rules.check_settings(policy, run.spec)
        spent = self._spent_with(run.spec, policy)
        if self._remote and run.settings.secure:
            self._check_roster(task)
        if self._remote or policy.approval:
            self._check_approval(run, policy, spent)
        if self._remote and run.settings.is_private:
            self._check_patients(task)
        if self._remote or policy.approval or policy.max_rounds or policy.strategies is not None:
            rules.check_task(task)
        if policy.min_labels and isinstance(task, messages.Pin | messages.Train):
            self._check_labels(policy.min_labels, run, task.cycle)
        if self._remote and isinstance(task, messages.SumTask):
            if run.settings.secure and not run.settings.is_private:
                check_terms(run, task)
            self._count(run, task, packet, policy)

    def approval_of(self, run: RunSpec) -> messages.Approval:
        """How that run stands, exactly as it is. This asks nobody, and writes nothing."""
        application = approvals.find(self._site, run.id)
        if application is None or application.code != self._code(run):
            return "not asked"
        policy = self.policy()
        rules.check_settings(policy, run)
        if application.by_a_person:
            return "given"
        spent = self._spent_with(run, policy)
        by_rule = application.approved_by and self._rule_covers(application, policy, spent)
        return "given" if by_rule else "awaited"

    def _end(self, run: RunSpec) -> None:
        """An approval lasts until its run has finished."""
        if self._remote and approvals.find(self._site, run.id) is not None:
            Served(self._site, run.id).add(Entry(END))

    def _spent_with(self, run: RunSpec, policy: Policy) -> float | None:
        """The epsilon of all the site's private runs with this one, which is not charged here."""
        if not run.settings.is_private:
            return None
        ledger = Ledger.read(self._site)
        ledger.charge(run, policy)
        return ledger.epsilon(policy.delta)

    def _check_roster(self, task: messages.Task) -> None:
        run = task.run
        if self._vouched != (run.id, run.roster):
            credentials.check_roster(self._keys, run.id, run.roster)
            self._vouched = run.id, run.roster
        if credentials.identity_of(self._keys) not in (member.identity for member in run.roster):
            if isinstance(task, messages.Hello):
                raise Refusal("Its own identity is not in the run's roster.")
            raise Lacking("roster")

    def _check_approval(self, run: LocalRun, policy: Policy, spent: float | None) -> None:
        renewals = Served(self._site, run.spec.id).count(RENEWAL)
        code = self._code(run.spec)
        application = approvals.find(self._site, run.spec.id)
        if application and application.format == 1 and application.by_a_person and not self._remote:
            application = application.model_copy(update={"format": approvals.FORMAT, "code": code})
            approvals.keep(self._site, application)
        if application is None or application.code != code:
            application = self._application(run, code, spent, renewals)
            approvals.keep(self._site, application)
        if application.by_a_person:
            return
        if not renewals and self._rule_covers(application, policy, spent):
            if application.approved_by is None:
                approvals.approve(self._site, application, approvals.BY_RULE)
            return
        if application.approved_by is not None:  # by a rule that does not cover it any more
            waiting = application.model_copy(update={"approved_by": None, "approved_at": None})
            approvals.keep(self._site, waiting)
        raise Unapproved("It awaits `frugalfed site approve`.")

    def _code(self, run: RunSpec) -> str:
        """Pins the settings, the encoder and the roster's identities.

        The classes are the site's own, and the digest follows from them and the settings.
        """
        settings = run.settings.model_dump(mode="json")
        roster = fingerprint(run.roster)
        served = Served(self._site, run.id)
        lapsed = served.count(RENEWAL) + served.count(END)
        return approvals.code_of(run.id, settings, run.encoder, roster, self._remote, lapsed)

    def _application(
        self, run: LocalRun, code: str, spent: float | None, renewals: int
    ) -> Application:
        spec = run.spec
        lines = description(spec, run.site.classes, run.site.form, self._remote, spent)
        before = approvals.find(self._site, spec.id)
        approved_cycles = before and (before.cycles if before.approved_at else before.after_cycles)
        if approved_cycles and approved_cycles < spec.settings.cycles:
            lines.insert(1, more_cycles(approved_cycles, spec))
        application = Application(
            format=approvals.FORMAT,
            code=code,
            run=spec.id,
            asked_at=datetime.now(UTC),
            cycles=spec.settings.cycles,
            after_cycles=approved_cycles,
            description=[*lines, EXTRA_ROUNDS] if renewals else lines,
        )
        if self._remote:
            application.sites = names_of(spec.roster)
            application.roster = fingerprint(spec.roster) if run.settings.secure else None
            application.guarantee = "private" if run.settings.is_private else "exact"
        return application

    def _rule_covers(self, application: Application, policy: Policy, spent: float | None) -> bool:
        rule = policy.standing
        if rule is None or policy.approval:
            return False
        is_within = rule.exact if spent is None else spent <= rule.epsilon + ROUNDING
        return is_within and approvals.confirmed(self._site).covers(application)

    def _count(self, run: LocalRun, task: messages.SumTask, packet: Packet, policy: Policy) -> None:
        """Enter the task in the site's own record, unless that shows too many already."""
        served = Served(self._site, run.spec.id)
        roster = fingerprint(run.spec.roster)
        entry = Entry(packet.kind, str(task.cycle), roster, work_of(task, packet))
        if entry in served.entries:
            return
        count = served.count(entry.kind)
        if isinstance(task, messages.Train) and policy.max_rounds and count >= policy.max_rounds:
            raise rules.too_many_rounds(policy)
        if not run.settings.is_private:  # whose budget bounds any number of tasks and rosters
            if run.settings.secure and served.has_other_roster(entry):
                raise Refusal("It has served this cycle under another roster, and never takes two.")
            if count >= total_rounds(run.spec) * (1 + served.count(RENEWAL)):
                served.add(Entry(RENEWAL))
                self._check_approval(run, policy, None)
        served.add(entry)

    def _check_patients(self, task: messages.Task) -> None:
        """Images with no patient may come after the approval, so each cycle looks again."""
        if not isinstance(task, messages.Hello | messages.Pin):
            return
        if pinned.file_of(self._site, task.run.id, getattr(task, "cycle", 0)).exists():
            return
        site = SiteFolder(self._site)
        scan(site)
        if reason := why_unknown(site):
            raise Refusal(reason)

    def _check_labels(self, fewest: int, run: LocalRun, cycle: int) -> None:
        """Ahead of the pin too, so that labels given after a refusal still count."""
        if pinned.file_of(self._site, run.spec.id, cycle).exists():
            labels = len(run.training_data(cycle).labelled)
        else:
            labels = int(is_labelled(run.site.candidates(cycle).labels).sum())
        if 0 < labels < fewest:
            raise rules.refusal("min_labels", f"trains only with {fewest} labels or more")
