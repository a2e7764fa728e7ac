"""Listens for a page: on loopback, or with TLS anywhere."""

import ipaddress
import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from cryptography import x509
from fastapi import FastAPI
from starlette.middleware.trustedhost import TrustedHostMiddleware

from frugalfed.client.page import address
from frugalfed.core.errors import InputError

KEEP_ALIVE_SECONDS = 60  # a hard image takes that long, and a new connection costs round trips
MOST_HEADER_BYTES = 2**20  # a browser keeps its unsent answers in cookies too


@dataclass(frozen=True)
class Listening:
    listen: str = "127.0.0.1"  # HOST or HOST:PORT
    port: int | None = None
    cert: Path | None = None
    key: Path | None = None
    url: str | None = None  # where people reach the page, if that is elsewhere
    in_container: bool = False  # whose port is published on its machine's loopback


@dataclass(frozen=True)
class Listener:
    how: Listening
    bound: socket.socket
    url: str  # where people reach the page

    def serve(self, app: FastAPI, greeting: str) -> None:
        """Print the greeting once its link works, and serve until interrupted."""
        if self.how.in_container and self.how.cert is None:
            # If the port is published more widely by mistake, other machines' browsers get
            # nothing in the clear.
            app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
        self.bound.listen()
        print(greeting, flush=True)
        config = uvicorn.Config(
            app,
            ssl_certfile=self.how.cert,
            ssl_keyfile=self.how.key,
            log_level="warning",
            access_log=False,  # it would record the tokens
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            h11_max_incomplete_event_size=MOST_HEADER_BYTES,
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([self.bound])


@contextmanager
def listener(how: Listening, usual_ports: Sequence[int]) -> Iterator[Listener]:
    """Take the port that was asked for, or else the first usual one that is free. 0 is any."""
    host, port = _host_and_port(how)
    url = how.url and address.checked(how.url)
    if how.cert is not None:
        _check_certificate(how.cert, how.key)
    with _bound(host, usual_ports if port is None else [port]) as bound:
        bound_to, port = bound.getsockname()[:2]
        ip = ipaddress.ip_address(bound_to)
        if how.cert is None and not ip.is_loopback and not how.in_container:
            raise InputError(
                f"A page may not cross the network in the clear. For {host}, add --cert and --key."
            )
        if ip.is_unspecified:
            host = _certified_name(how.cert) if how.cert else "127.0.0.1"
        yield Listener(how, bound, url or address.of(host, port, tls=how.cert is not None))


def _host_and_port(how: Listening) -> tuple[str, int | None]:
    if how.in_container:
        return "0.0.0.0", how.port
    host, colon, tail = how.listen.rpartition(":")
    if colon and tail.isdigit() and (":" not in host or host.endswith("]")):
        return host.strip("[]"), int(tail)
    return how.listen.strip("[]"), how.port


def _check_certificate(cert: Path, key: Path | None) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key)
    except OSError as error:
        raise InputError(
            f"{cert} and {key} are no certificate and its key ({error}). Give both, in PEM."
        ) from None


def _certified_name(cert: Path) -> str:
    """A name under which browsers accept the certificate, or else this machine's."""
    own = socket.gethostname()
    names: list[str] = []
    for extension in x509.load_pem_x509_certificate(cert.read_bytes()).extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            names += extension.value.get_values_for_type(x509.DNSName)
            names += map(str, extension.value.get_values_for_type(x509.IPAddress))
    names = [name.replace("*", own.partition(".")[0]) for name in names]
    return next((name for name in names if not address.is_loopback(name)), own)


def _bound(host: str, ports: Sequence[int]) -> socket.socket:
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    for port in ports:
        try:
            bound.bind((host, port))
            return bound
        except (OSError, OverflowError) as error:
            reason = error
    bound.close()
    raise InputError(f"Cannot listen on {host}, port {ports[0]} ({reason}). Choose another.")
