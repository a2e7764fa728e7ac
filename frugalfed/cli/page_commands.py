"""`frugalfed site label`, `invite` and `revoke`: the labelling page and its links."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

AddCommand = Callable[[str, Callable[[Any], None], str], argparse.ArgumentParser]


def add_to(command: AddCommand) -> None:
    add_serving_options(command("label", serve, "serve the labelling page"))
    invite = command("invite", _invite, "make an annotator's link; with no name, list who has one")
    invite.add_argument("name", nargs="?", metavar="NAME")
    invite.add_argument("--url", default="https://HOST:8765", help="where the page is served")
    command("revoke", _revoke, "end an annotator's link").add_argument("name", metavar="NAME")


def add_serving_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", help="who answers by the printed link; by default the login name")
    parser.add_argument("--port", type=int, help="by default 8765, or any free one")
    parser.add_argument("--listen", default="127.0.0.1", metavar="HOST[:PORT]", help="needs TLS")
    parser.add_argument("--cert", type=Path, help="a TLS certificate, in PEM")
    parser.add_argument("--key", type=Path, help="its private key")


def serve(options: argparse.Namespace) -> None:
    from frugalfed.client.page.server import serve_page
    from frugalfed.client.site.folder import SiteFolder

    site = SiteFolder(options.site)
    serve_page(site, options.listen, options.port, options.cert, options.key, options.name)


def _invite(options: argparse.Namespace) -> None:
    from frugalfed.client.page import annotators
    from frugalfed.client.site.folder import SiteFolder

    site = SiteFolder(options.site)
    if options.name is None:
        print(*annotators.names(site) or ["Nobody has a link."], sep="\n")
    else:
        print(f"{options.url.rstrip('/')}/?token={annotators.invite(site, options.name)}")


def _revoke(options: argparse.Namespace) -> None:
    from frugalfed.client.page import annotators
    from frugalfed.client.site.folder import SiteFolder

    annotators.revoke(SiteFolder(options.site), options.name)
    print(f"The link of {options.name} no longer works. Their answers stay.")
