"""People with a link to the labelling page. Only a hash of each link's token is stored.

The link that `site label` prints ends with the command. A tab that was opened by it gets a token
of its own, so that it goes on after a restart.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from frugalfed.client.page.guard import new_token
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import annotators
from frugalfed.client.store.database import now, timestamp
from frugalfed.core.errors import InputError, choices

TAB_LIFE = timedelta(hours=12)  # after its last use
TAB_RENEWAL = timedelta(minutes=10)  # so that few requests have to write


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


@contextmanager
def printed_token(site: SiteFolder, name: str, address: str) -> Iterator[str]:
    """The token of the link that a page prints when it starts."""
    token = new_token()
    with site.writing() as db:
        annotators.open_page(db, address, name, token_hash(token))
    try:
        yield token
    finally:
        with site.writing() as db:
            annotators.close_page(db, token_hash(token))


def printed_for(site: SiteFolder, token: str) -> str | None:
    """Whose printed link has this token, unless it was revoked."""
    with site.reading() as db:
        return annotators.page_owner(db, token_hash(token))


def page_address(site: SiteFolder) -> str | None:
    with site.reading() as db:
        return annotators.page_address(db)


def revoke(site: SiteFolder, name: str) -> None:
    """End every link of that person: an invitation, a printed link, and the tabs that it opened."""
    if name not in (known := names(site)):
        raise InputError(f"{name} has no link. {choices(name, known) if known else 'Nobody has.'}")
    with site.writing() as db:
        annotators.remove(db, name)


def names(site: SiteFolder) -> list[str]:
    with site.reading() as db:
        with_tabs = {name for name, _ in annotators.tabs(db, _ago(TAB_LIFE)).values()}
        return sorted({*annotators.names(db), *with_tabs})


def tab_token(site: SiteFolder, name: str) -> str:
    token = new_token()
    with site.writing() as db:
        annotators.drop_tabs(db, _ago(TAB_LIFE))
        annotators.keep_tab(db, name, token_hash(token), now())
    return token


def holder(site: SiteFolder, token: str) -> str | None:
    """Whose invitation or tab has this token."""
    key = token_hash(token)
    with site.reading() as db:
        if (name := annotators.holder(db, key)) is not None:
            return name
        if (tab := annotators.tabs(db, _ago(TAB_LIFE)).get(key)) is None:
            return None
    name, last_used = tab
    if last_used < _ago(TAB_RENEWAL):
        with site.writing() as db:
            annotators.use_tab(db, key, now())
    return name


def _ago(span: timedelta) -> str:
    return timestamp(datetime.now(UTC) - span)
