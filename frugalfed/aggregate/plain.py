"""The server's way of adding up replies, and its plainest form."""

from collections.abc import Collection, Mapping

from frugalfed.core.arrays import NamedArrays
from frugalfed.core.settings import SiteSettings
from frugalfed.protocol import sums
from frugalfed.protocol.census import Census, census_terms
from frugalfed.protocol.fixed_point import MaskedTotal
from frugalfed.protocol.messages import Packet, Pin, RunSpec, Sizes
from frugalfed.protocol.roster import Roster, names_of
from frugalfed.protocol.sums import Extent, Schema, Total
from frugalfed.protocol.transport import Transport


class Aggregator:
    """Adds up replies that it can read one by one. Subclasses hide or blur them.

    Its half at a site is a `Release`.
    """

    shows_each_site = True  # whether a reply means anything apart from the total
    is_exact = True  # whether counts are true ones, and so can be checked against each other
    repeats_steps = True  # whether a site answers an earlier step again, for a resumed run
    fewest_contributors = 1  # sites whose own images must be in a total

    def __init__(self, settings: SiteSettings, roster: Roster = ()) -> None:
        self.settings = settings
        self.roster = roster

    def check(self, sites: int | None) -> None:
        """Refuse settings that it cannot serve. `sites` is None while their number is unknown."""

    def check_contributors(self, labelled_sites: int) -> None:
        """Refuse a cycle in which too few sites have labels."""

    def noise(self, sites: int) -> float:
        """The deviation of the noise in a total over that many sites."""
        return 0

    def members(self, transport: Transport) -> list[str]:
        """The sites of a cycle that begins now, in order of name."""
        members = transport.members()
        return [name for name in names_of(self.roster) or members if name in members]

    def asked(self, working: Collection[str], everyone: Collection[str]) -> list[str]:
        """The sites that must get a task, of which only those `working` have something to add."""
        return list(working)

    def census_terms(self, run: RunSpec) -> Schema:
        return census_terms(len(run.classes))

    def census(self, task: Pin, sizes: Mapping[str, Sizes], sums: NamedArrays) -> Census:
        """From the sites' sizes, and the total of the `census_terms`."""
        return Census(sizes, sums["label_counts"], sums["mix"])

    def ranged(self, terms: Schema, largest: Mapping[Extent, float]) -> Schema:
        """The terms as a task declares them, given the most that any one site holds."""
        return terms

    def read(self, terms: Schema, reply: Packet) -> NamedArrays:
        """What a total takes of that reply. It raises `Unfit` if the reply breaks the terms."""
        arrays = reply.sums(terms)
        sums.check(terms, arrays)
        return arrays

    def total(self, terms: Schema) -> Total | MaskedTotal:
        """An empty total."""
        return Total(terms)
