import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from kit import ROOT, TINY, summary_of

PARTS = ("frugalfed", "client", "conf", "server", "strategies")


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def files_in(folder):
    """Through the links."""
    return {
        (path.name, *below)
        for path in folder.iterdir()
        if path.name != "__pycache__"
        for below in (files_in(path) if path.is_dir() else [()])
    }


@pytest.mark.processes
@pytest.mark.needs("git")
def test_a_wheel_an_sdist_and_a_git_url_each_install_every_file(tmp_path):
    for name in PARTS:
        unwanted = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, Path("source", name), symlinks=True, ignore=unwanted)
    for name in ("pyproject.toml", "LICENSE", "README.md"):
        shutil.copy(ROOT / name, "source")
    git = ["git", "-C", "source", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in ("init", "add .", "commit -m source"):
        run(*git, *words.split())
    run(sys.executable, "-m", "build", "--sdist", "--wheel", "--no-isolation", "-o", ".", "source")
    sources = [*tmp_path.glob("*.whl"), *tmp_path.glob("*.tar.gz"), f"git+file://{tmp_path}/source"]
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-build-isolation",
        "--no-index",
        "--no-deps",
    ]
    for kind, source in zip(("wheel", "sdist", "git"), sources, strict=True):
        run(*pip, "--no-compile", "--disable-pip-version-check", "--target", kind, source)
        assert files_in(Path(kind, "frugalfed")) == files_in(ROOT / "frugalfed")
        assert {path.name.partition("-")[0] for path in Path(kind).iterdir()} == {
            "frugalfed",
            "bin",
        }
        assert list(Path(kind).glob("*.dist-info/licenses/LICENSE"))
    shutil.rmtree("source")
    code = (
        "import sys; sys.path.insert(0, 'wheel'); import frugalfed.cli.main as cli; "
        "import frugalfed.server as server; assert 'wheel' in server.__file__; sys.exit(cli.main())"
    )
    run(sys.executable, "-c", code, "simulate", *TINY, "engine.workers=1", "run_dir=run")
    assert summary_of("run")["status"] == "finished"
