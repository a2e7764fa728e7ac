"""A private run's sample of a large pool."""

import numpy as np
import pytest
from kit import configured

from frugalfed.client.interface import SiteImages
from frugalfed.client.private.sample import SecretSample
from frugalfed.client.state import StateStore


def cases_of(patients, labelled=0):
    rows = np.arange(len(patients))
    labels = np.where(rows < labelled, 0, -1)
    ids = [f"case{at}" for at in rows]
    return SiteImages(ids=ids, labels=labels, patients=patients, source=None, rows=rows)


def sample_for(folder, counted):
    """Of about 1,000 cases a cycle, at a site whose noised count of patients was that."""
    store = StateStore(folder / "training", write_through=True)
    store.settled("patients-1", str(counted))
    return SecretSample(configured("strategy=private privacy.epsilon=8 query.pool=1000"), store)


def test_no_patient_takes_anothers_place_and_labelled_cases_are_always_in(tmp_path):
    sample = sample_for(tmp_path, counted=10_000)
    cases = cases_of(np.arange(10_000), labelled=50)
    drawn = sample(cases, 1)
    assert drawn[:50].all()
    assert drawn[50:].mean() == pytest.approx(0.1, abs=0.015)
    some = np.arange(0, 10_000, 3)
    assert (sample(cases.take(some), 1) == drawn[some]).all()
    assert (sample(cases, 2) >= drawn).all()


def test_few_patients_with_many_cases_all_stay_in_with_some_of_them(tmp_path):
    patients = np.arange(20_000) // 100
    drawn = sample_for(tmp_path, counted=200)(cases_of(patients), 1)
    assert np.bincount(patients[drawn]).tolist() == [5] * 200
