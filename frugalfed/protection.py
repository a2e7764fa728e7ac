"""What `privacy.epsilon=auto` and `secure=auto` come to. A stored run has the outcome."""

from pathlib import Path
from typing import Any

from frugalfed.aggregate.masked import obstacle
from frugalfed.core.settings import ALL_SITES, Settings
from frugalfed.protocol.membership import Record, is_federation
from frugalfed.protocol.roster import FEWEST_SITES

AUTO = "auto"
DEPLOYED_EPSILON = 8


def epsilon_for(values: dict[str, Any]) -> Any:
    """The budget of a run with these composed values, or None for an exact run.

    A preset that has a private form never falls back to exact: it is refused, if need be.
    """
    if (given := values["privacy"]["epsilon"]) != AUTO:
        return given
    can_be_private = values["private_form"] or values["strategy"]["name"] == "private"
    return DEPLOYED_EPSILON if can_be_private and values["superlink"] and values["sites"] else None


def masked_if_possible(settings: Settings) -> Settings:
    """Mask where patients' sums cross to another machine, or where masks let sites share noise."""
    if not (settings.is_deployed or settings.is_private):
        return settings
    sites = _site_count(settings)
    if sites < FEWEST_SITES or obstacle(settings, sites):
        return settings
    # Nobody asked for masks, so labels at few sites are no reason to fail: masks never do harm.
    return settings.model_copy(update={"secure": True, "secure_contributors": 1})


def _site_count(settings: Settings) -> int:
    if settings.sites == (ALL_SITES,) and is_federation(settings.superlink):
        return len(Record.of(Path(settings.superlink or "")).sites)
    return settings.site_count
