"""Serves a site's labelling page."""

from urllib.parse import urlsplit

from frugalfed.client.page import address, annotators, guide
from frugalfed.client.page.app import page_app
from frugalfed.client.page.listening import Listening, listener
from frugalfed.client.page.review import Review
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.scan import scan
from frugalfed.client.store import answers


def serve_page(
    site: SiteFolder, how: Listening, name: str | None = None, review: Review | None = None
) -> None:
    """Serve until interrupted."""
    with listener(how, _usual_ports(site)) as at:
        scan(site)
        guide.check(site)
        who = name or answers.this_user()
        with annotators.printed_token(site, who, at.url) as token:
            greeting = (
                f"{'Review' if review else 'Label'} as {who} at {address.link(at.url, token)}\n"
                "Every answer is saved at once. Ctrl-C stops the page."
            )
            at.serve(page_app(site, token, review), greeting)


def _usual_ports(site: SiteFolder) -> list[int]:
    """The default, then the last one, at which tabs may still be open, and then any."""
    last = urlsplit(annotators.page_address(site) or "").port
    return [address.DEFAULT_PORT, last or 0, 0]
