"""A private run's sample of a large pool. No patient's place in it rests on another patient.

In a sample of a fixed size, or at a rate from an exact count, one would take another's place.
"""

import hashlib
import math
from collections.abc import Sequence

import numpy as np

from frugalfed.client.interface import SiteImages
from frugalfed.client.private.budget import Budget, Sum
from frugalfed.client.private.noise import Reals, secret_words
from frugalfed.client.private.patients import Patients
from frugalfed.client.sample import LEAST_PER_LABEL
from frugalfed.client.state import StateStore
from frugalfed.core.arrays import Mask
from frugalfed.core.settings import SiteSettings
from frugalfed.protocol import privacy

COUNT_SHARE = 0.001  # of a patient's budget, for each cycle's count
MARGIN = 2  # deviations of its noise that are taken off, so that a small site keeps all its cases


class SecretSample:
    """Every labelled case, and for each patient the same expected number of their other cases.

    With fewer cases wanted than there are patients, that is a patient's chance of being in.
    """

    def __init__(self, settings: SiteSettings, store: StateStore) -> None:
        self._settings = settings
        self._store = store

    def count(self, cases: SiteImages, cycle: int, budget: Budget) -> None:
        """Fix the cycle's rate, once. The site acts on this count alone: it has the whole noise."""
        if self._settings.query.pool is None or self._store.recalled(_name(cycle)) is not None:
            return
        noise = privacy.whole_noise(self._settings)
        patients = Patients(cases, classes=0)
        ones = Sum.of_counts(patients.who, np.ones((patients.count, 1)), COUNT_SHARE)
        fewest = (budget.release(ones, noise).item() - MARGIN * noise) / math.sqrt(COUNT_SHARE)
        self._store.settled(_name(cycle), str(max(1, fewest)))

    def __call__(self, cases: SiteImages, cycle: int) -> Mask:
        """Until a cycle has been counted, it goes by the last one that has."""
        query = self._settings.query
        counts = (self._store.recalled(_name(each)) for each in range(cycle, 0, -1))
        counted = next(filter(None, counts), None)
        if query.pool is None or counted is None:
            return np.ones(len(cases.ids), bool)
        each = cycle * max(query.pool, LEAST_PER_LABEL * query.budget) / float(counted)
        patients = Patients(cases, classes=0)
        turns = self._secret_turns(cases.ids)
        first = np.unique(patients.of_case, return_index=True)[1]
        keys = cases.patient_keys or cases.ids
        wanted = np.floor(each + self._secret_turns([f"patient {keys[at]}" for at in first]))
        return patients.is_labelled | patients.first_unlabelled(turns, wanted)

    def _secret_turns(self, names: Sequence[str]) -> Reals:
        """From 0 to 1. They stay the same, so each cycle's sample holds most of the last one's."""
        key = bytes.fromhex(self._store.settled("sample", secret_words(4).tobytes().hex()))
        hashes = (hashlib.blake2b(name.encode(), digest_size=4, key=key).digest() for name in names)
        return np.frombuffer(b"".join(hashes), "<u4").astype(np.float64) / 2**32


def _name(cycle: int) -> str:
    return f"patients-{cycle}"
