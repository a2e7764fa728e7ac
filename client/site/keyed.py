"""The keyed hash that deals patients to the hold-out, and stands in for erased names."""

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC


def keyed_hash(key: str, text: str) -> bytes:
    mac = HMAC(key.encode(), SHA256())
    mac.update(text.encode(errors="backslashreplace"))
    return mac.finalize()
