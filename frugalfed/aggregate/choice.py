"""The server's one reading of `secure` and `privacy`."""

from frugalfed.aggregate.masked import Masked
from frugalfed.aggregate.noised import Noised, NoisedAndMasked
from frugalfed.aggregate.plain import Aggregator
from frugalfed.core.errors import InputError
from frugalfed.core.settings import Settings, SiteSettings
from frugalfed.protocol import privacy
from frugalfed.protocol.roster import Roster


def aggregator_for(settings: SiteSettings, roster: Roster = ()) -> Aggregator:
    """Until the sites have met there is no roster, and it can only `check`."""
    if settings.is_private:
        return (NoisedAndMasked if settings.secure else Noised)(settings, roster)
    if settings.strategy.name == privacy.STRATEGY:
        raise InputError("strategy=private needs a budget. Add privacy.epsilon, such as 8.")
    return (Masked if settings.secure else Aggregator)(settings, roster)


def protection_of(settings: Settings) -> str:
    """What protects the run's patients, in sentences for its start and its report."""
    if settings.is_private:
        epsilon = f"epsilon {privacy.run_epsilon(settings):g}, delta {settings.privacy.delta:g}"
        noise = "sites mask their replies and share the noise"
        noise = noise if settings.secure else "each site adds all of the noise"
        return f"This run is private ({epsilon}, per patient): {noise}."
    text = "This run is exact: it adds no noise"
    text += ", and sites mask their replies." if settings.secure else ", and no masks."
    if settings.is_deployed:
        return f"{text} The server can tell of single patients."
    return f"{text} To see what a deployment gets, use experiment=medical privacy.epsilon=8."
