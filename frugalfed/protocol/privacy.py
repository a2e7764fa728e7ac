"""Differential privacy's accountant, and what the server and the sites agree on.

A release in which a patient's part has length L, under Gaussian noise of deviation s, costs them
(L / s)². Costs add up exactly, also if each release is chosen after seeing the last (Dong, Roth and
Su, 2022). Every release of a run has the same noise, at which a part of length 1 would cost the
whole budget. So a part's squared length is the share of the budget that it takes.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

from scipy.special import log_ndtr, ndtr

from frugalfed.core.arrays import Floats
from frugalfed.core.errors import Refusal
from frugalfed.core.settings import NO_QUERY, Params, Settings, SiteSettings
from frugalfed.protocol.roster import FEWEST_SITES

STRATEGY = "private"
QUERIES = ("doubt", "random")  # under these, a patient's chance rests on no other patient
CENTRE = "private_centre"
SPREAD = "private_spread"
GRADIENT = "private_gradient"
GUESSES = "private_guesses"
STUDENT = "private_student"
CONFIDENCE = "private_confidence"
SEPARATION = "private_separation"
OBJECTIVES = (CENTRE, SPREAD, GRADIENT, GUESSES, STUDENT, CONFIDENCE, SEPARATION)
NOISED = "noised"  # the one term of a reply that is not zeros
CENTRE_WEIGHT = 0.3  # the length of the entry that says how much a patient weighs in a centre
LOG_RANGE = 1.5  # a patient's distance counts within this many powers of e from the expected one
LOGIT_RANGE = 2  # a finding's logit counts within this much of zero
WEAK_WEIGHT = 0.6  # of a patient with sure weak labels, where one with a reader's has 1
COLLUDERS = 1  # sites that may tell the server their noise
PATIENTS_PER_NOISE = 15
COUNT_SHARE = 0.005  # of a patient's budget, for the count before the first request


@dataclass(frozen=True)
class Period:
    """A cycle's place among those that share one budget. More cycles get a new period."""

    number: int  # from 0
    cycle: int  # within the period, from 1
    cycles: int  # in the period

    @classmethod
    def of(cls, settings: SiteSettings, cycle: int) -> Self:
        ends = 0, *settings.privacy.renewed_after, settings.cycles
        number = period_number(settings.privacy.renewed_after, cycle)
        return cls(number, cycle - ends[number], ends[number + 1] - ends[number])

    @property
    def is_ending(self) -> bool:
        return self.cycle == self.cycles

    def share(self, last: float, earlier: float) -> float:
        """This cycle's: `last` for the last, and a part of `earlier`, at most half, for another."""
        return last if self.is_ending else earlier / max(2, self.cycles - 1)


class Promise(Params):
    """The guarantee of a run, with all of its periods together."""

    epsilon: float | None  # None: the run has no noise
    delta: float

    @classmethod
    def of(cls, settings: SiteSettings) -> Self:
        epsilon = run_epsilon(settings) if settings.is_private else None
        return cls(epsilon=epsilon, delta=settings.privacy.delta)


def period_number(renewed_after: Sequence[int], cycle: int) -> int:
    return sum(end < cycle for end in renewed_after)


def with_more_cycles(settings: Settings, total: int, ended: int | None) -> Settings:
    """The settings of a run that goes on to that total. `ended` is None unless it has finished."""
    privacy = settings.privacy
    if settings.is_private:
        last = settings.cycles if ended is None else ended
        ends = *(min(end, last) for end in privacy.renewed_after), last
        privacy = privacy.model_copy(update={"renewed_after": ends})
    return settings.model_copy(update={"cycles": total, "privacy": privacy})


def run_epsilon(settings: SiteSettings, cycle: int | None = None) -> float:
    """Of all that a private run releases, or of that up to the end of this cycle's period."""
    privacy = settings.privacy
    assert privacy.epsilon is not None
    periods = 1 + period_number(privacy.renewed_after, cycle or settings.cycles)
    if periods == 1:
        return privacy.epsilon
    combined = epsilon_of(periods * cost_of(privacy.epsilon, privacy.delta), privacy.delta)
    return math.ceil(100 * combined) / 100


def shape_of(objective: str, classes: int, width: int) -> tuple[int, int]:
    """Of that objective's sum, for features of that width."""
    rows = {CENTRE: (1, width + 1), SPREAD: (1, 2), GUESSES: (1, classes)}
    rows |= {CONFIDENCE: (1, 1), SEPARATION: (1, 2 * classes)}
    return rows.get(objective, (classes, width))


def boosted(rows: Floats, axes: Floats) -> Floats:
    """Rows [N, D], stretched along each of the axes [K, D] by 1 plus its squared length."""
    return rows + (rows @ axes.T) @ axes if len(axes) else rows


def request_share(period: Period) -> float:
    """Of a patient's budget, for the count by which a site sizes one request."""
    return 0.03 / max(3, period.cycles)


def census_share(period: Period) -> float:
    """Of a patient's budget, for a cycle's count of patients per class."""
    return period.share(0.02, 0.02)


def scoring_share(period: Period) -> float:
    """Of a held-out patient's budget, for scoring a cycle's model."""
    last = 0.6 if period.cycles > 1 else 0.95
    return last if period.is_ending else (0.95 - last) / (period.cycles - 1)


def delta_at(cost: float, epsilon: float) -> float:
    """Balle and Wang (2018), theorem 8."""
    mu = math.sqrt(cost)
    beyond = math.exp(epsilon + log_ndtr(-epsilon / mu - mu / 2))
    return float(ndtr(-epsilon / mu + mu / 2)) - beyond


@cache
def cost_of(epsilon: float, delta: float) -> float:
    """The most that releases may cost in total under that guarantee."""
    return math.exp(_root(lambda log: delta_at(math.exp(log), epsilon) - delta, -60, 10))


def epsilon_of(cost: float, delta: float) -> float:
    if not cost or delta_at(cost, 0) <= delta:
        return 0.0
    return _root(lambda epsilon: delta_at(cost, epsilon) - delta, 0, 100 + 10 * cost)


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    from scipy.optimize import brentq  # slow to import

    return float(brentq(function, low, high))


def whole_noise(settings: SiteSettings) -> float:
    """The deviation that hides a patient who spends their whole budget on one release."""
    assert settings.privacy.epsilon is not None
    return 1 / math.sqrt(cost_of(settings.privacy.epsilon, settings.privacy.delta))


def site_noise(settings: SiteSettings, sites: int, masked: bool) -> float:
    """The deviation that one site adds. Under masks, all sites but any one add the whole noise."""
    sharing = sites - COLLUDERS if masked and sites >= FEWEST_SITES else 1
    return whole_noise(settings) / math.sqrt(sharing)


def total_noise(settings: SiteSettings, sites: int, masked: bool) -> float:
    """The deviation in a total over that many sites."""
    return site_noise(settings, sites, masked) * math.sqrt(sites)


def patients_to_learn(noise: float) -> int:
    """About how many labelled patients a class needs to stand out from a total's noise."""
    return math.ceil(PATIENTS_PER_NOISE * noise)


def check_private(settings: SiteSettings) -> None:
    """Refuse what would break the guarantee. The server asks, and so does every site."""
    query = settings.query
    asks = query.name != NO_QUERY
    ends = [*settings.privacy.renewed_after, settings.cycles - 1]
    if ends != sorted(ends):
        raise Refusal("privacy.renewed_after is not for a user to set. Use `resume --cycles`.")
    if not settings.model.frozen:
        problem = "needs a frozen encoder. Use experiment=medical, or add model.frozen=true"
    elif settings.strategy.name != STRATEGY:
        problem = f"cannot cover what strategy={settings.strategy.name} sends. Use strategy=private"
    elif asks and query.name not in QUERIES:
        problem = (
            f"forbids query={query.name}, under which one patient changes which others are "
            "labelled. Use query=doubt, random or none"
        )
    elif asks and query.budget < 1:
        problem = "hides each site's size, so query.budget cannot be a share. Give a count"
    elif not settings.dataset.keep_groups:
        problem = "protects patients, so it needs their groups. Set dataset.keep_groups=true"
    else:
        return
    raise Refusal(f"privacy.epsilon {problem}, or add privacy.epsilon=null for an exact run.")
