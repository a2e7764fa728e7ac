"""Who takes part in a run: each site's name and, under masks, its public keys."""

import hashlib
import json
from typing import Annotated

from pydantic import Field

from frugalfed.core.settings import Params

FEWEST_SITES = 3  # under masks. Of two, each could subtract its own values from the total

PublicKey = Annotated[str, Field(pattern=r"^([0-9a-f]{64})?$")]
Signature = Annotated[str, Field(pattern=r"^([0-9a-f]{2})*$")]


class Member(Params):
    """Each key vouches for the next: the authority, the bundle's, the identity, and the run's.

    A site of an unmasked run has only a name. One on the server's machine has no identity.
    """

    name: str
    certificate: str | None = None  # of the bundle's `site.key`, by the authority, in PEM
    identity: PublicKey = ""  # Ed25519. The site made it, and keeps it from run to run
    signature: Signature = ""  # of `identity`, by `site.key`
    key: PublicKey = ""  # X25519, for this run's masks
    key_signature: Signature = ""  # of `key` and the run's id, by `identity`

    @property
    def keys(self) -> tuple[str | None, ...]:
        """All but the signatures, of which one is made anew whenever the site starts."""
        return self.name, self.certificate, self.identity, self.key


Roster = tuple[Member, ...]


def names_of(roster: Roster) -> list[str]:
    return [member.name for member in roster]


def fingerprint(roster: Roster) -> str:
    """128 bits of the names and identities, in groups that people can read to each other."""
    listed = json.dumps([[member.name, member.identity] for member in roster])
    digits = hashlib.sha256(listed.encode()).hexdigest()[:32]
    return "-".join(digits[at : at + 4] for at in range(0, len(digits), 4))
