"""What tests need of the system. Without it a test is skipped by name, and in CI it fails.

@pytest.mark.needs("strace", "ip")    # programs on the PATH
require(FOLDER.is_dir(), "the Debian package dataset-fashion-mnist")
"""

import os
import shutil

import pytest


def require(present, what):
    if present:
        return
    if os.environ.get("CI"):
        pytest.fail(f"needs {what}, and CI may skip nothing. See .ci/run.", pytrace=False)
    pytest.skip(f"needs {what}")


def program(name):
    """Its path."""
    require(path := shutil.which(name), f"{name} on the PATH")
    return path
