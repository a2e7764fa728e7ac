"""The keyed hashes that deal patients to the hold-out, and stand in for erased names."""

import hashlib

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC


def keyed_hash(key: str, text: str) -> bytes:
    mac = HMAC(key.encode(), SHA256())
    mac.update(text.encode(errors="backslashreplace"))
    return mac.finalize()


def keyed_share(key: str, text: str) -> float:
    """A number from 0 to 1 that seems random, and is the same each time."""
    return int.from_bytes(keyed_hash(key, text)[:8]) / 2**64


def slow_hash(key: str, secret: bytes) -> bytes:
    """scrypt (RFC 7914) with 8 MB. Stored hashes depend on its cost, so that never changes."""
    return hashlib.scrypt(secret, salt=key.encode(), n=2**13, r=8, p=1, dklen=32)
