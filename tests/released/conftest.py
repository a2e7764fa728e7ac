import pytest
from releases import unpack


@pytest.fixture
def stored(tmp_path):
    """Unpacks what 0.1.0 stored into the test's folder, and gives what that release made of it."""
    return unpack("0.1.0", tmp_path)
