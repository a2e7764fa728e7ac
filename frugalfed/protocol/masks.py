"""Pairwise masks that cancel in the total (Bonawitz et al., 2017), without recovery of dropouts."""

import hashlib
import json

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from frugalfed.core.arrays import NamedArrays
from frugalfed.protocol.messages import ENCODER, Packet, SumTask
from frugalfed.protocol.roster import Roster

CHUNK_BYTES = 2**17  # of a stream at a time, so that it stays in the cache
OWN_FIELDS = {"accepted", "checkpointed", "pinned"}  # of a task: they name a site's own state


def context(task: SumTask, packet: Packet) -> bytes:
    """A hash of all that every site was sent. Masks cancel only if theirs agree."""
    common = task.model_dump(mode="json", exclude={*OWN_FIELDS, "run"})
    # An encoder goes only to sites that lack it, and the run has its hash.
    arrays = {
        name: hashlib.sha256(array.data).hexdigest()
        for name, array in (packet.arrays or {}).items()
        if not name.startswith(ENCODER)
    }
    return hashlib.sha256(
        json.dumps([task.run.hash(), common, arrays], sort_keys=True).encode()
    ).digest()


def mask(words: NamedArrays, key: X25519PrivateKey, roster: Roster, context: bytes) -> None:
    """In place. Of each pair, the lower key adds their stream, and the other subtracts it."""
    own = key.public_key().public_bytes_raw().hex()
    nothing = memoryview(bytes(CHUNK_BYTES))
    for other in (member.key for member in roster if member.key != own):
        stream_key = _pair_key(key, own, other, context)
        # The key serves this one stream, so its counter may start at zero.
        stream = Cipher(algorithms.AES(stream_key), modes.CTR(bytes(16))).encryptor()
        apply = np.add if own < other else np.subtract
        for _, array in sorted(words.items()):
            for start in range(0, len(array), CHUNK_BYTES // array.itemsize):
                part = array[start : start + CHUNK_BYTES // array.itemsize]
                noise = np.frombuffer(stream.update(nothing[: part.nbytes]), part.dtype)
                apply(part, noise, out=part)


def _pair_key(key: X25519PrivateKey, own: str, other: str, context: bytes) -> bytes:
    """The secret of two sites for one step.

    Different public keys can give one shared secret (RFC 7748, section 7), so both go in.
    """
    secret = key.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(other)))
    pair = bytes.fromhex("".join(sorted((own, other))))
    return HKDF(hashes.SHA256(), 32, None, b"frugalfed mask" + pair + context).derive(secret)
