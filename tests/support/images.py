"""Builds the server's and the client's image with buildah, and runs a TLS federation from them.

    python tests/support/images.py [--stand-in] [FLAGS OF buildah bud]

As root, with buildah, bubblewrap and iproute2; no daemon is needed. Each service runs in its image,
as user 1000, with the command, environment and mounts of its Compose file.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, chdir
from pathlib import Path

import yaml
from containers import Image
from faults import HOST, Lab
from kit import ROOT, summary_of
from sites import cli, put

STAND_IN = "localhost/frugalfed-stand-in"
NAMES = ("east", "north", "west")
RUN = "device=cpu dataset.size=8 augment.padding=0 strategy=fedavg query=none cycles=1 rounds=3"
RUN += " secure=true"


def buildah(*words):
    return subprocess.check_output(["buildah", *map(str, words)], text=True).strip()


def make_stand_in():
    """Debian with its own Python, in place of the python:3.11-slim-bookworm of a registry."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "root.tar")
        parts = ["--variant=apt", "--include=python3-venv,ca-certificates,passwd"]
        venv = '--customize-hook=chroot "$1" python3 -m venv /usr/local'
        subprocess.run(["mmdebstrap", "--quiet", *parts, venv, "bookworm", root], check=True)
        container = buildah("from", "scratch")
        buildah("add", "--quiet", container, root, "/")
    buildah("config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
    buildah("commit", "--quiet", "--rm", "--format", "docker", container, STAND_IN)


def build(flags):
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    for each in (services["server"], services["client"]):
        file = ROOT / each["build"]["dockerfile"]
        common = ["--layers", "--format", "docker", "--isolation", "chroot"]
        command = ["buildah", "bud", *common, *flags, "-f", file, "-t", each["image"], ROOT]
        subprocess.run(command, check=True)
        yield each["image"]


def mounted(name, stack):
    container = buildah("from", "--pull-never", name)
    stack.callback(buildah, "rm", container)
    config = json.loads(buildah("inspect", "--type", "image", name))["Docker"]["config"]
    variables = dict(each.split("=", 1) for each in config["Env"])
    return Image(Path(buildah("mount", container)), variables, config["WorkingDir"] or "/")


def federate(folder, images):
    for at, name in enumerate(NAMES):
        Path(name).mkdir()
        for n in range(30):
            put(f"{name}-images/{'abc'[n % 3]}/{n}.png", "abc"[n % 3], 30 * at + n)
    with Lab(folder, NAMES, images) as lab:
        lab.define()
        for path in [folder, *folder.rglob("*")]:
            os.chown(path, 1000, 1000)
        for name in NAMES:
            init = ("site", "init", "/site", "--name", name, "--classes", "a,b,c")
            lab.execute(f"{name}-worker", "frugalfed", *init, "--images", f"{folder / name}-images")
            shutil.copytree(name, f"{name}-copy")
            mount = ["--ro-bind", folder / "fed/sites" / name, "/tmp/bundle"]
            enrol = ("site", "enrol", "/site", "--bundle", "/tmp/bundle")
            lab.execute(f"{name}-worker", "frugalfed", *enrol, mount=mount)
        lab.start_all()
        lab.execute(HOST, "frugalfed", "submit", "superlink=.", "run_dir=first", *RUN.split())
        lab.execute(HOST, "frugalfed", "status", ".")
        assert not [name for name in lab.commands if "Traceback" in lab.log(name)]
    copies = ",".join(f"{name}-copy" for name in NAMES)
    cli("simulate", f"sites=[{copies}]", *RUN.split(), "engine.workers=1", "run_dir=pilot")
    digest = summary_of("fed/server/first")["model_sha256"]
    assert digest == summary_of("pilot")["model_sha256"]
    return digest


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--stand-in", action="store_true", help=make_stand_in.__doc__)
    options, flags = parser.parse_known_args()
    if options.stand_in:
        if STAND_IN not in buildah("images", "--format", "{{.Name}}").split():
            make_stand_in()
        flags += ["--pull-never", "--build-arg", f"BASE={STAND_IN}"]
    with ExitStack() as stack:
        images = {name: mounted(name, stack) for name in build(flags)}
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with chdir(scratch):
            print(f"The images' federation gave the pilot's model: {federate(scratch, images)}")
