"""Settles a run's roster: at its start, and again whenever a site leaves, joins or loses a key."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from frugalfed.aggregate.choice import aggregator_for
from frugalfed.aggregate.masked import roster_of
from frugalfed.core.errors import FrugalfedError, InputError
from frugalfed.protocol.messages import Hello, Introduction, Packet, RunSpec
from frugalfed.protocol.roster import FEWEST_SITES, Member, Roster, fingerprint, names_of
from frugalfed.protocol.transport import MeetAgain, Transport, introduction
from frugalfed.results import orders
from frugalfed.results.run_folder import RunFolder
from frugalfed.rounds.federation import Federation
from frugalfed.server.agreement import Agreement, agreed

POLL_SECONDS = 2.0  # while a masked run has too few sites
RUN = "the run"  # in a message, beside a site's name

Introductions = Mapping[str, Introduction]


def greet(
    transport: Transport, run: RunSpec, sites: Collection[str], applying: bool = False
) -> Introductions:
    """With `applying`, a deployed site answers only once it has approved the run."""
    hello = Packet.of(Hello(run=run, applying=applying))
    return dict(transport.deliver(dict.fromkeys(sites, hello), introduction))


class Meeting:
    """A run has a roster if it is masked, or if its sites have to approve it."""

    def __init__(self, transport: Transport, folder: RunFolder) -> None:
        self._transport = transport
        self._folder = folder
        self._masked = folder.settings.secure
        self._needs_approval = folder.settings.is_deployed
        self._approved: str | None = None  # the fingerprint that the sites have approved
        self._told: set[str] = set()

    def first(self, run: RunSpec, encoder: Callable[[], str]) -> Introductions:
        """Learn who the sites are, and what they say of themselves once they have approved."""
        while True:
            with suppress(MeetAgain):
                names = self._enough_sites()
                sites = greet(self._transport, run, names)
                self._check_sites(sites)
                roster = self._keep(names, sites)
                if not self._needs_approval:
                    return sites
                return self._apply(run.model_copy(update={"roster": roster, "encoder": encoder()}))

    def again(self, federation: Federation, cycle: int, has_trained: bool) -> Federation:
        """The federation that goes on with that cycle. Every site has approved its roster."""
        if not (self._masked or self._needs_approval):
            return federation
        run = federation.run
        names = self._staying(cycle, has_trained) or self._enough_sites()
        sites = greet(self._transport, run, names) if self._masked else {}
        run = run.model_copy(update={"roster": self._keep(names, sites)})
        if self._needs_approval and self._approved != fingerprint(run.roster):
            _check_agreement(self._apply(run), run)
        aggregator = aggregator_for(run.settings, run.roster)
        return replace(
            federation, run=run, aggregator=aggregator, noise=aggregator.noise(len(names))
        )

    def check_unchanged(self, cycle: int) -> None:
        """Raise `MeetAgain` if a site has left or come while that cycle waits for labels."""
        roster = names_of(self._folder.roster())
        if roster and not self._folder.fixed_file(cycle).exists() and self._wanted() != roster:
            raise MeetAgain

    def _wanted(self) -> list[str]:
        """The run's sites. A new one counts from when it connects, so that it holds nobody up."""
        members = self._transport.members()
        roster = names_of(self._folder.roster())
        if not roster or set(members) <= set(roster):
            return members
        present = {*roster, *self._transport.connected()}
        for name in sorted(set(members) - present):
            self._tell(f"{name} is new. It joins, between cycles, once it is connected.")
        return [name for name in members if name in present]

    def _enough_sites(self) -> list[str]:
        while len(names := self._wanted()) < FEWEST_SITES and self._masked:
            self._tell(
                f"The run's masks need {FEWEST_SITES} sites, and it has {len(names)}. It asks for "
                "no label until another has joined: see `frugalfed federation add`. To end it "
                "with its last cycle, use `frugalfed resume --finish`."
            )
            orders.obey(self._folder)
            self._show("waiting")
            self._transport.pause(POLL_SECONDS)
        self._show("running")
        return names

    def _show(self, status: str) -> None:
        if self._folder.summary().status != status:
            self._folder.update_summary(status=status)

    def _staying(self, cycle: int, has_trained: bool) -> list[str]:
        """The sites of a cycle that has fixed them. Empty if it is free to take others."""
        roster = names_of(self._folder.roster())
        if not (has_trained or self._folder.fixed_file(cycle).exists()):
            return []
        gone = sorted(set(roster) - set(self._transport.members()))
        if not (gone and self._masked):
            return roster
        if self._folder.settings.is_private:  # every total has noise of its own, and is paid for
            staying = [name for name in roster if name not in gone]
            if len(staying) >= FEWEST_SITES:
                return staying
            if not has_trained:
                self._folder.fixed_file(cycle).unlink()
                return []
        raise FrugalfedError(
            f"{' and '.join(gone)} left in the middle of cycle {cycle}, whose masked sums need "
            "every site. Add it again and resume, or end the run by `frugalfed resume --finish`. "
            "The labels stay, also for a new run."
        )

    def _keep(self, names: list[str], sites: Introductions) -> Roster:
        """Store the roster of those sites, and say what has changed."""
        roster: Roster = ()
        if self._masked:
            if list(sites) != names:
                raise MeetAgain
            roster = roster_of(sites)
        elif self._needs_approval:
            roster = tuple(Member(name=name) for name in names)
        before = self._folder.roster()
        self._folder.keep_roster(roster)
        if self._needs_approval and fingerprint(before) != fingerprint(roster):
            keys = f" Its fingerprint is {fingerprint(roster)}." if self._masked else ""
            self._folder.append_log(
                f"The roster is {'now ' if before else ''}{', '.join(names)}.{keys} "
                "Each site confirms it by `frugalfed site approve`."
            )
        return self._folder.roster()

    def _apply(self, run: RunSpec) -> Introductions:
        sites = greet(self._transport, run, names_of(run.roster), applying=True)
        if self._masked and len(sites) < len(run.roster):
            raise MeetAgain
        self._approved = fingerprint(run.roster)
        return sites

    def _check_sites(self, sites: Introductions) -> None:
        if not sites:
            raise InputError(
                "The federation has none of this run's sites. Add them, or change sites=[...]."
            )
        for name, site in sites.items():
            if site.is_real and not self._folder.settings.sites:
                raise InputError(f"{name} is a real site. Name the sites in sites=[...].")
            if self._folder.settings.sites and not site.is_real:
                raise InputError(f"{name} is a virtual site. Add sites=[] and partition.sites.")
            if site.site != name:
                self._tell(f"Warning: {name}, known by its key, calls itself {site.site!r}.")

    def _tell(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._folder.append_log(text)


def _check_agreement(sites: Introductions, run: RunSpec) -> None:
    """Of sites that have joined, or whose classes or parts have been changed."""
    for name, site in sites.items():
        if differing := set(site.classes) ^ set(run.classes):
            raise InputError(
                f"{name} and the run have different classes: only one has "
                f"{', '.join(sorted(differing))}. Give the site the run's classes, then resume."
            )
        agreed({name: Agreement(site.classes, site.form), RUN: Agreement(run.classes, run.form)})
