import gc
import os
import sys
from functools import cache
from pathlib import Path

import composing
import needs
import pytest
from hypothesis import settings

from frugalfed import config  # frugalfed turns telemetry off before any test imports Flower
from frugalfed.cli import main
from frugalfed.core.collector import collect_rarely

# Or every process that a test starts would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# Idle threads sleep in place of spinning, since the test workers share the cores.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

# Each test gets a cache folder of its own, but these two are slow to fill.
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
os.environ.setdefault("HF_HOME", str(_CACHE / "huggingface"))
os.environ.setdefault("MPLCONFIGDIR", str(_CACHE / "matplotlib"))

# A test that uses one of these starts a browser or loads real pretrained weights.
SYSTEM_FIXTURES = {"browser", "dinov2", "published"}

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _set_up_once():
    """What a user's process does once, and each test would do again."""
    collect_rarely()
    gc.freeze()  # all that collecting the tests has imported
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(config, "compose", composing.compose)
        patch.setattr(main, "_parser", cache(main._parser))
        yield


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    """Every test works in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("FLWR_HOME", str(tmp_path / "flwr"))


@pytest.fixture(autouse=True)
def _blank_report(request, monkeypatch):
    """Drawing a report takes longer than most tests' runs, so a test has to ask for it."""
    if not request.node.get_closest_marker("report"):
        monkeypatch.setattr("frugalfed.api.write_report", lambda f: f.report_file.touch())


@pytest.fixture(scope="session")
def published():
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except OSError:
        pytest.skip("needs timm/resnet18.a1_in1k from the Hugging Face hub")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        for name in mark.args:
            needs.program(name)


@pytest.fixture(scope="session")
def dinov2():
    """The folder of its files."""
    from huggingface_hub import hf_hub_download

    try:
        names = "config.json", "preprocessor_config.json", "model.safetensors"
        files = [hf_hub_download("facebook/dinov2-small", name) for name in names]
        hf_hub_download("timm/convnext_tiny.fb_in22k", "model.safetensors")
    except OSError:
        pytest.skip("needs facebook/dinov2-small and timm/convnext_tiny.fb_in22k from the hub")
    return Path(files[0]).parent


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses among the tests
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("processes") or SYSTEM_FIXTURES.intersection(item.fixturenames):
            item.add_marker("system")
    items[:] = _deployments_spread_out(items)


def _deployments_spread_out(items):
    """Deployments mostly wait, so they start first, spread over the workers among other tests."""
    slow = [item for item in items if "deploy" in item.path.parts and "processes" in item.keywords]
    others = [item for item in items if item not in slow]
    step = len(others) // (2 * len(slow) + 1)
    for at, item in enumerate(slow):
        others.insert(at * (step + 1), item)
    return others
