"""`frugalfed site label`, `invite` and `revoke`: the labelling page and its links."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from frugalfed.client.page.listening import Listening
    from frugalfed.client.page.review import Review

AddCommand = Callable[[str, Callable[[Any], None], str], argparse.ArgumentParser]


def add_to(command: AddCommand) -> None:
    add_serving_options(command("label", serve, "serve the labelling page"))
    invite = command("invite", _invite, "make an annotator's link; with no name, list who has one")
    invite.add_argument("name", nargs="?", metavar="NAME")
    invite.add_argument("--url", help="the page's address; by default the one that it printed")
    command("revoke", _revoke, "end an annotator's link").add_argument("name", metavar="NAME")


def add_serving_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", help="who answers by the printed link; by default the login name")
    add_listening_options(parser, usual_port=8765)


def add_listening_options(parser: argparse.ArgumentParser, usual_port: int) -> None:
    parser.add_argument("--port", type=int, help=f"by default {usual_port}, or any free one")
    parser.add_argument("--listen", default="127.0.0.1", metavar="HOST[:PORT]", help="needs TLS")
    parser.add_argument("--cert", type=Path, help="a TLS certificate, in PEM")
    parser.add_argument("--key", type=Path, help="its private key")
    parser.add_argument("--url", help="the address for links, if people reach the page elsewhere")
    parser.add_argument(
        "--in-container",
        action="store_true",
        help="listen on all of a container's addresses; publish its port on loopback only",
    )


def listening_of(options: argparse.Namespace) -> "Listening":
    from frugalfed.client.page.listening import Listening

    return Listening(
        options.listen, options.port, options.cert, options.key, options.url, options.in_container
    )


def serve(options: argparse.Namespace, review: "Review | None" = None) -> None:
    from frugalfed.client.page.server import serve_page
    from frugalfed.client.site.folder import SiteFolder

    serve_page(SiteFolder(options.site), listening_of(options), options.name, review)


def _invite(options: argparse.Namespace) -> None:
    from frugalfed.client.page import address, annotators
    from frugalfed.client.site.folder import SiteFolder

    site = SiteFolder(options.site)
    if options.name is None:
        print(*annotators.names(site) or ["Nobody has a link."], sep="\n")
        return
    if options.url:
        url = address.checked(options.url)
    else:
        url = annotators.page_address(site) or address.of()
    print(address.link(url, annotators.invite(site, options.name)))
    if not options.url and address.is_loopback(urlsplit(url).hostname or ""):
        print(
            "This link works only on this machine. For others, first start `site label` with "
            "--listen, --cert and --key.",
            file=sys.stderr,
        )


def _revoke(options: argparse.Namespace) -> None:
    from frugalfed.client.page import annotators
    from frugalfed.client.site.folder import SiteFolder

    annotators.revoke(SiteFolder(options.site), options.name)
    print(f"The link of {options.name} no longer works. Their answers stay.")
