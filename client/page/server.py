"""Listens for the labelling page: on loopback, or with TLS anywhere."""

import ipaddress
import socket
import ssl
from contextlib import suppress
from pathlib import Path

import uvicorn

from frugalfed.client.page import annotators
from frugalfed.client.page.app import page_app
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.scan import scan
from frugalfed.client.store import answers
from frugalfed.core.errors import InputError

DEFAULT_PORT = 8765
KEEP_ALIVE_SECONDS = 60  # a hard image takes that long, and a new connection costs round trips


def serve_page(
    site: SiteFolder,
    listen: str,
    port: int | None,
    cert: Path | None,
    key: Path | None,
    name: str | None,
) -> None:
    """Serve until interrupted."""
    host, colon, tail = listen.rpartition(":")
    if colon and tail.isdigit() and (":" not in host or host.endswith("]")):
        listen, port = host, int(tail)
    host = listen.strip("[]")
    if cert is not None:
        _check_certificate(cert, key)
    with _bound(host, port) as listener:
        address, port = listener.getsockname()[:2]
        ip = ipaddress.ip_address(address)
        if cert is None and not ip.is_loopback:
            raise InputError(
                f"Images may not cross the network in the clear. For {host}, add --cert and --key."
            )
        scan(site)
        token, who = annotators.new_token(), name or answers.this_user()
        app = page_app(site, token, who)
        listener.listen()
        shown = socket.gethostname() if ip.is_unspecified else f"[{host}]" if ":" in host else host
        print(f"Label as {who} at {'https' if cert else 'http'}://{shown}:{port}/?token={token}")
        print("Every answer is saved at once. Ctrl-C stops the page.", flush=True)
        config = uvicorn.Config(
            app,
            ssl_certfile=cert,
            ssl_keyfile=key,
            log_level="warning",
            access_log=False,  # it would record the tokens
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _check_certificate(cert: Path, key: Path | None) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key)
    except OSError as error:
        raise InputError(
            f"{cert} and {key} are no certificate and its key ({error}). Give both, in PEM."
        ) from None


def _bound(host: str, port: int | None) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    for attempt in (DEFAULT_PORT, 0) if port is None else (port,):
        try:
            listener.bind((host, attempt))
            return listener
        except (OSError, OverflowError) as error:
            reason = error
    listener.close()
    raise InputError(
        f"Cannot listen on {host}, port {port or DEFAULT_PORT} ({reason}). Choose another."
    )
