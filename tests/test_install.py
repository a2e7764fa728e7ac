"""What an install brings: no code under the GPL, and PyTorch's CPU build where that suits."""

import os
import runpy
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest
from kit import ROOT

licences = runpy.run_path(str(ROOT / "scripts/licences.py"))


@pytest.mark.parametrize(
    ("licence", "refused"),
    [
        ("GPLv2", True),
        ("AGPL-3.0-only", True),
        ("MIT AND GPL-2.0-or-later", True),
        ("GNU General Public License v3 (GPLv3)", True),
        ("GNU Lesser General Public License v3 (LGPLv3)", False),
        ("FTL OR GPL-2.0-or-later", False),
        ("GPL-3.0-or-later WITH GCC-exception-3.1", False),
    ],
)
def test_the_gpl_is_refused_and_its_kin_are_not(licence, refused):
    assert licences["is_gpl"](licence) == refused


def test_an_encoder_under_the_gpl_is_found_inside_a_permissive_wheel():
    def problems(name):
        return "\n".join(licences["problems"](name, distribution(name)))

    assert "(libx265) is under GPL" in problems("pillow-heif")
    assert problems("pi-heif") == ""


def program(name, body):
    path = Path(name).absolute()
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere PyPI's build is for the CPU")
@pytest.mark.parametrize(
    ("driver", "index", "pip_status", "asked"),
    [
        (False, "mirror", 0, True),
        (False, "mirror", 1, True),
        (True, "mirror", 0, False),
        (False, "", 0, False),
    ],
)
def test_the_cpu_build_is_tried_only_without_a_driver_and_never_stops_an_install(
    driver, index, pip_status, asked, tmp_path
):
    program("nvidia-smi", f"exit {int(not driver)}")
    pip = program("pip", f'echo "$@" > asked; exit {pip_status}')
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TORCH_INDEX": index}
    shown = subprocess.check_output([ROOT / "scripts/cpu-torch", pip], env=variables, text=True)
    assert Path("asked").exists() == asked
    assert not asked or "--index-url mirror --no-deps" in Path("asked").read_text()
    assert ("works too" in shown) == bool(pip_status)
