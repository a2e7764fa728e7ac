"""Differential privacy's accountant, and what the server and the sites agree on.

A release of sensitivity 1 with Gaussian noise of deviation s has the cost 1 / s². Costs add up
exactly, also if each release is chosen after seeing the last (Dong, Roth and Su, 2022).
"""

import math
from collections.abc import Callable
from functools import cache

from scipy.special import log_ndtr, ndtr

from frugalfed.core.errors import Refusal
from frugalfed.core.settings import NO_QUERY, Settings
from frugalfed.protocol.roster import FEWEST_SITES

STRATEGY, QUERY = "private", "random"
CENTRE, GRADIENT = "private_centre", "private_gradient"  # the objectives
# Shares of a cycle's cost, which every patient pays. The rounds may spend the rest.
REQUEST_SHARE, CENSUS_SHARE = 0.01, 0.03
COLLUDERS = 1  # sites that may tell the server their noise
PATIENTS_PER_NOISE = 15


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


def noise_of(settings: Settings) -> float:
    """The deviation at which a cycle's shares, which add up to 1, cost their part of the run."""
    assert settings.privacy.epsilon is not None
    return math.sqrt(settings.cycles / cost_of(settings.privacy.epsilon, settings.privacy.delta))


def whole_noise(settings: Settings) -> float:
    """The deviation that hides a patient who spends their whole budget on one release."""
    assert settings.privacy.epsilon is not None
    return 1 / math.sqrt(cost_of(settings.privacy.epsilon, settings.privacy.delta))


def site_noise(settings: Settings, sites: int, masked: bool) -> float:
    """The deviation that one site adds. Under masks, all sites but any one add the whole noise."""
    sharing = sites - COLLUDERS if masked and sites >= FEWEST_SITES else 1
    return whole_noise(settings) / math.sqrt(sharing)


def total_noise(settings: Settings, sites: int, masked: bool) -> float:
    """The deviation in a total over that many sites."""
    return site_noise(settings, sites, masked) * math.sqrt(sites)


def patients_to_learn(noise: float) -> int:
    """About how many labelled patients a class needs to stand out from a total's noise."""
    return math.ceil(PATIENTS_PER_NOISE * noise)


def check_private(settings: Settings) -> None:
    """Refuse what would break the guarantee. The server asks, and so does every site."""
    query, asks = settings.query, settings.query.name != NO_QUERY
    if not settings.model.frozen:
        problem = "needs a frozen encoder. Use experiment=medical, or add model.frozen=true"
    elif settings.strategy.name != STRATEGY:
        problem = f"cannot cover what strategy={settings.strategy.name} sends. Use strategy=private"
    elif asks and query.name != QUERY:
        problem = (
            f"forbids query={query.name}, under which one patient changes which others are "
            "labelled. Use query=random or query=none"
        )
    elif asks and query.budget < 1:
        problem = "hides each site's size, so query.budget cannot be a share. Give a count"
    elif not settings.dataset.keep_groups:
        problem = "protects patients, so it needs their groups. Set dataset.keep_groups=true"
    else:
        return
    raise Refusal(f"privacy.epsilon {problem}, or add privacy.epsilon=null for an exact run.")
