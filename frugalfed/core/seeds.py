"""Random streams that depend on what they are for, never on what ran before."""

import hashlib
import json

import numpy as np


def stream(seed: int, *keys: str | int) -> np.random.Generator:
    """The generator for one purpose, such as `stream(seed, site, cycle, round)`."""
    digest = hashlib.sha256(json.dumps([seed, *keys]).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest, "big"))


def draw_seed(rng: np.random.Generator) -> int:
    """A seed for a library that takes no NumPy generator."""
    return int(rng.integers(2**31))
