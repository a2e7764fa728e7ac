"""Secure sums at the server: every reply is masked, and the masks cancel only in the total."""

from collections.abc import Collection, Mapping

from frugalfed.aggregate.plain import Aggregator
from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import InputError
from frugalfed.core.registry import CUSTOM, QUERIES, STRATEGIES
from frugalfed.core.settings import NO_QUERY, SiteSettings
from frugalfed.protocol import fixed_point
from frugalfed.protocol.messages import Introduction, Packet
from frugalfed.protocol.roster import FEWEST_SITES, Roster, names_of
from frugalfed.protocol.sums import Extent, Schema
from frugalfed.protocol.transport import Transport


class Masked(Aggregator):
    shows_each_site = False
    repeats_steps = False  # one mask on two inputs would give away their difference

    def __init__(self, settings: SiteSettings, roster: Roster = ()) -> None:
        super().__init__(settings, roster)
        self.fewest_contributors = settings.secure_contributors

    def check(self, sites: int | None) -> None:
        if problem := obstacle(self.settings, sites):
            raise InputError(problem)

    def check_contributors(self, labelled_sites: int) -> None:
        if 0 < labelled_sites < self.fewest_contributors:
            raise InputError(
                f"secure=true needs labels at {self.fewest_contributors} or more sites, and "
                f"{labelled_sites} have any: the total would show their own values. Label at more "
                "sites, and start a new run."
            )

    def members(self, transport: Transport) -> list[str]:
        return names_of(self.roster)

    def asked(self, working: Collection[str], everyone: Collection[str]) -> list[str]:
        """Every mask is needed, so a site with nothing to add sends masked zeros."""
        return list(everyone)

    def ranged(self, terms: Schema, largest: Mapping[Extent, float]) -> Schema:
        """A weighted change of the model gets a range, so that it fits 32 bits."""
        ranged = dict(terms)
        for name, term in terms.items():
            if term.change_times is not None:
                most = fixed_point.MOST_CHANGE * (largest[term.change_times] or 1)
                ranged[name] = term.model_copy(update={"low": -most, "high": most})
        return ranged

    def read(self, terms: Schema, reply: Packet) -> NamedArrays:
        return reply.sums(fixed_point.words(terms))

    def total(self, terms: Schema) -> fixed_point.MaskedTotal:
        return fixed_point.MaskedTotal(terms, len(self.roster))


def obstacle(settings: SiteSettings, sites: int | None) -> str | None:
    """Why a run of these settings cannot be masked, or None if it can."""
    strategy = settings.strategy.name
    query = settings.query.name
    if sites is not None and sites < FEWEST_SITES:
        return (
            f"secure=true needs {FEWEST_SITES} or more sites, and this run has {sites}: "
            "a site could subtract its own values from the total. Add sites, or leave it out."
        )
    if sites is not None and (settings.quorum or sites) < sites:
        return (
            f"secure=true waits for all {sites} sites: a late reply would complete a sum, and so "
            "show that site's values. Leave out quorum."
        )
    if settings.site_fraction < 1:
        return (
            "secure=true adds up every site in every round: the total of a few would show too "
            "much of each. Leave out site_fraction."
        )
    if STRATEGIES.find(strategy).needs_each_site:
        return (
            f"strategy={strategy} needs each site's own model, which secure=true hides. "
            "Choose another strategy."
        )
    if query not in (NO_QUERY, CUSTOM) and hasattr(QUERIES.find(query), "survey"):
        return (
            f"query={query} needs a number from each site, which secure=true hides. "
            "Choose another query."
        )
    return None


def roster_of(sites: Mapping[str, Introduction]) -> Roster:
    """The sites' entries, under the names that the server knows them by."""
    members = ((name, site.member) for name, site in sorted(sites.items()))
    return tuple(member.model_copy(update={"name": name}) for name, member in members if member)
