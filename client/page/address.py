"""The address at which people reach the page, and the links to it."""

import ipaddress
from urllib.parse import urlsplit

from frugalfed.core.errors import InputError

DEFAULT_PORT = 8765


def of(host: str = "127.0.0.1", port: int = DEFAULT_PORT, tls: bool = False) -> str:
    shown = f"[{host}]" if ":" in host else host
    return f"{'https' if tls else 'http'}://{shown}:{port}"


def checked(url: str) -> str:
    """An address that a user has typed or pasted, without any token."""
    try:
        parts = urlsplit(url)
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address:
        raise InputError(f"--url {url} is no address. Give one such as https://ward.example:8765.")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"


def link(url: str, token: str) -> str:
    return f"{url}/?token={token}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
