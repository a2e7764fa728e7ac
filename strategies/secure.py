from frugalfed.aggregate.choice import aggregator_for
from frugalfed.core.settings import Settings


def check_secure(settings: Settings, sites: int | None) -> None:
    aggregator_for(settings).check(sites)
