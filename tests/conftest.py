import pytest
from hypothesis import settings

import frugalfed  # noqa: F401  (turns telemetry off before any test imports Flower)

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    """Every test works in a folder of its own, and touches nothing in the user's home."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("FLWR_HOME", str(tmp_path / "flwr"))
