"""Two Ray nodes against the local engine: python benchmarks/ray_cluster.py KEY=VALUE ...

Each node has a network namespace and a feature cache of its own, and neither has a route to
anywhere else. So it needs root, `ip`, and an encoder that has been downloaded.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from huggingface_hub.constants import HF_HOME

from frugalfed.simulation.ray_engine import quiet_ray_environment

HEAD, OTHER, PORT = "10.77.0.1", "10.77.0.2", 6379
RAY = str(Path(sys.executable).with_name("ray"))
FRUGALFED = [sys.executable, "-m", "frugalfed"]


class Node:
    def __init__(self, stack: ExitStack, folder: Path) -> None:
        self.cache = folder
        self._stack = stack
        self.pid = self._started(["unshare", "--net", "sleep", "infinity"]).pid
        while Path(f"/proc/{self.pid}/ns/net").readlink() == Path("/proc/self/ns/net").readlink():
            time.sleep(0.01)

    def run(self, *command: str) -> None:
        subprocess.run(self._inside(command), check=True)

    def start(self, *command: str) -> None:
        self._started(self._inside(command))

    def features(self) -> int:
        files = list(self.cache.glob("**/features.sqlite"))
        if not files:
            return 0
        with closing(sqlite3.connect(files[0])) as db:
            return db.execute("SELECT count(*) FROM features").fetchone()[0]

    def _inside(self, command: tuple[str, ...]) -> list[str]:
        cache = f"XDG_CACHE_HOME={self.cache}"
        return ["nsenter", f"--net=/proc/{self.pid}/ns/net", "env", cache, *command]

    def _started(self, command: list[str]) -> subprocess.Popen:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        self._stack.callback(process.wait)
        self._stack.callback(process.terminate)
        return process


def main(overrides: list[str], folder: Path, stack: ExitStack) -> None:
    os.environ |= {"HF_HOME": HF_HOME, "HF_HUB_OFFLINE": "1", "RAY_TMPDIR": str(folder)}
    os.environ |= quiet_ray_environment(cluster=True)
    head, other = (Node(stack, folder / name) for name in ("head", "other"))
    head.run("ip", "link", "add", "ray", "type", "veth", "peer", "ray", "netns", str(other.pid))
    for node, address in ((head, HEAD), (other, OTHER)):
        node.run("ip", "address", "add", f"{address}/24", "dev", "ray")
        for link in ("lo", "ray"):
            node.run("ip", "link", "set", link, "up")
    common = RAY, "start", "--block", "--num-cpus=1", "--disable-usage-stats"
    own = f"--node-ip-address={HEAD}", f"--port={PORT}", "--include-dashboard=false"
    head.start(*common, "--head", *own)
    other.start(*common, f"--address={HEAD}:{PORT}", f"--node-ip-address={OTHER}")
    both = f"import ray, time\nray.init('{HEAD}:{PORT}')\nwhile len(ray.nodes()) < 2: time.sleep(1)"
    head.run(sys.executable, "-c", both)

    engines = {"cluster": ["engine=ray", f"engine.address={HEAD}:{PORT}"], "local": []}
    hashes = set()
    for name, engine in engines.items():
        # The server scores the test images, so its cache is a third.
        cache = f"XDG_CACHE_HOME={folder / name}"
        run = folder / f"run-{name}"
        head.run("env", cache, *FRUGALFED, "simulate", *overrides, *engine, f"run_dir={run}")
        hashes.add(json.loads((run / "summary.json").read_bytes())["model_sha256"])
    print(f"The nodes computed {head.features()} and {other.features()} images' features.")
    print("The models are the same." if len(hashes) == 1 else "The models DIFFER.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as processes:
        main(sys.argv[1:], Path(scratch), processes)
