"""What the sites have said of the images and labels that they have fixed for a cycle."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

from frugalfed.aggregate.plain import Aggregator
from frugalfed.core.arrays import NamedArrays
from frugalfed.data.cases import Form
from frugalfed.protocol.census import Census
from frugalfed.protocol.messages import Holdings, Pin, Sizes
from frugalfed.rounds.exchange import Checked

TOGETHER = "all sites"  # stands for the sites in reports, where only their total is known


@dataclass(frozen=True)
class Pins:
    replies: Mapping[str, Checked]  # in the order of the sites' names
    sums: NamedArrays  # their total
    census: Census
    asked_after: int  # the rounds that were done when the missing sites were last asked

    @classmethod
    def of(
        cls, replies: Mapping[str, Checked], aggregator: Aggregator, task: Pin, done: int
    ) -> "Pins":
        replies = dict(sorted(replies.items()))
        total = aggregator.total(task.terms)
        for reply in replies.values():
            total.add(reply.sums)
        sums = total.sums
        sizes = {site: cast(Sizes, reply.header) for site, reply in replies.items()}
        return cls(replies, sums, aggregator.census(task, sizes, sums), done)

    def holdings(self, aggregator: Aggregator) -> dict[str, Holdings]:
        """Each site's own counts, or their total where the aggregator shows no more."""
        sizes = self.census.sizes
        if aggregator.shows_each_site:
            return {site: _holdings(own, self.replies[site].sums) for site, own in sizes.items()}
        sums = self.sums | {"label_counts": self.census.label_counts}
        return {TOGETHER: _holdings(self.census.together, sums)}

    @property
    def hold_out_left(self) -> int | None:
        """Held-out images that can still be requested, if every site has told."""
        told, left = self.sums["hold_out_left"].tolist()
        return left if told == len(self.replies) else None


def adds_up(form: Form, site: str, reply: Checked) -> bool:
    """Whether a site's counts agree with each other."""
    guessed, wrong = reply.sums["corrections"]
    labelled = cast(Sizes, reply.header).labelled
    counts = reply.sums["label_counts"]
    fits = counts.max() <= labelled if form.findings else counts.sum() == labelled
    return bool(wrong <= guessed and fits)


def _holdings(sizes: Sizes, sums: NamedArrays) -> Holdings:
    guessed, wrong = sums["corrections"].tolist()
    return Holdings(
        label_counts=sums["label_counts"].tolist(),
        labelled=sizes.labelled,
        unlabelled=sizes.unlabelled,
        held_out=sizes.held_out,
        corrections=(guessed, wrong) if guessed else None,
    )
