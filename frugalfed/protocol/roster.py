"""Who takes part in a secure sum: each site's name, and the public half of its masking key."""

import hashlib
import json
from typing import Annotated

from pydantic import Field

from frugalfed.core.settings import Params

FEWEST_SITES = 3  # of two, each could subtract its own values from the total


class Member(Params):
    name: str
    key: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]  # X25519
    certificate: str | None = None  # in PEM: the federation's authority vouches for `site.key`
    signature: Annotated[str, Field(pattern=r"^([0-9a-f]{2})*$")] = ""  # of `key`, by `site.key`


Roster = tuple[Member, ...]


def fingerprint(roster: Roster) -> str:
    """128 bits, in groups that people can read to each other."""
    listed = json.dumps([[member.name, member.key] for member in roster])
    digits = hashlib.sha256(listed.encode()).hexdigest()[:32]
    return "-".join(digits[at : at + 4] for at in range(0, len(digits), 4))
