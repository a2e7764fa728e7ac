"""People with a link to the labelling page. Only a hash of each link's token is stored."""

import hashlib
import secrets

from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import annotators
from frugalfed.core.errors import InputError, choices


def new_token() -> str:
    return secrets.token_urlsafe(24)


def token_hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def invite(site: SiteFolder, name: str) -> str:
    """A new token for that person, which ends any earlier one."""
    if not name.strip():
        raise InputError("An annotator needs a name, which is saved with each answer. Give one.")
    token = new_token()
    with site.writing() as db:
        annotators.add(db, name, token_hash(token))
    return token


def revoke(site: SiteFolder, name: str) -> None:
    if name not in (known := names(site)):
        raise InputError(f"{name} has no link. {choices(name, known) if known else 'Nobody has.'}")
    with site.writing() as db:
        annotators.remove(db, name)


def names(site: SiteFolder) -> list[str]:
    with site.reading() as db:
        return annotators.names(db)


def holder(site: SiteFolder, token: str) -> str | None:
    with site.reading() as db:
        return annotators.holder(db, token_hash(token))
