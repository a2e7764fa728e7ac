"""The server's one reading of `secure` and `privacy`."""

from frugalfed.aggregate.masked import Masked
from frugalfed.aggregate.noised import Noised, NoisedAndMasked
from frugalfed.aggregate.plain import Aggregator
from frugalfed.core.settings import Settings
from frugalfed.protocol.roster import Roster


def aggregator_for(settings: Settings, roster: Roster = ()) -> Aggregator:
    """Until the sites have met there is no roster, and it can only `check`."""
    if settings.is_private:
        return (NoisedAndMasked if settings.secure else Noised)(settings, roster)
    return (Masked if settings.secure else Aggregator)(settings, roster)
