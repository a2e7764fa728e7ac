import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
from kit import ROOT, TINY, summary_of


@pytest.mark.processes
def test_the_wheel_has_every_source_file_and_runs_outside_the_checkout(tmp_path):
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"][
        "package-dir"
    ]
    expected = set()
    for package, folder in folders.items():
        copy = shutil.copytree(
            ROOT / folder,
            tmp_path / "source" / folder,
            ignore=shutil.ignore_patterns("__pycache__"),
        )
        files = (path.relative_to(copy) for path in copy.rglob("*") if path.is_file())
        expected |= {f"{package.replace('.', '/')}/{path}" for path in files}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path / "source")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", ".", "source"]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected
        wheel.extractall("installed")
    code = (
        "import sys; sys.path.insert(0, 'installed'); import frugalfed.cli.main as cli; "
        "assert 'installed' in cli.__file__; sys.exit(cli.main())"
    )
    subprocess.run(
        [sys.executable, "-c", code, "simulate", *TINY, "engine.workers=1", "run_dir=run"],
        check=True,
    )
    assert summary_of("run")["status"] == "finished"
