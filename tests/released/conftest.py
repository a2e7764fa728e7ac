import json
import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def stored(tmp_path):
    """Unpacks what 0.1.0 stored into the test's folder, and gives what that release made of it."""
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    for path in tmp_path.rglob("*.yaml"):
        path.write_text(path.read_text().replace("/ROOT", str(tmp_path)))
    return json.loads(Path("expected.json").read_text())
