import numpy as np
import pytest
from kit import frozen_cnn
from private_runs import same_noise

from frugalfed.client.private import budget
from frugalfed.client.private.spending import Spending


@pytest.fixture(autouse=True)
def seeded_system(monkeypatch):
    """So that no test can fail by the luck of the secret noise."""
    same_noise(monkeypatch)


@pytest.fixture
def encoder_first():
    """Its training is a run too, which no test should watch."""
    frozen_cnn()


@pytest.fixture
def watched(monkeypatch):
    """Of every release: its deviation of noise, and the most that any patient has then spent."""
    found = {"deviations": [], "most": []}
    noised, charge = budget.noised, Spending.charge

    def noting_noise(values, deviation):
        found["deviations"].append(deviation)
        return noised(values, deviation)

    def noting_charge(record, who, costs):
        charge(record, who, costs)
        found["most"].append(float(np.max(record.of(who), initial=0)))

    monkeypatch.setattr(budget, "noised", noting_noise)
    monkeypatch.setattr(Spending, "charge", noting_charge)
    return found
