"""Deployed rounds of a small model at ten and fifty sites with TLS, and where their time goes.

The sites share the server's cores. To start quickly, all nodes are threads of one process, and
all workers of another.
"""

import sys
import threading
from pathlib import Path

ROUNDS = {10: 8, 50: 3}


def main(repeats: int) -> None:
    from deployed import MODELS, laboratory, profiled, running
    from harness import spread

    for count, rounds in ROUNDS.items():
        with laboratory() as lab:
            lab.init([f"site{index}" for index in range(count)])
            parts = {
                kind: [lab.start(kind, sys.executable, __file__, kind, count).pid]
                for kind in ("nodes", "workers")
            }
            lab.serve()
            shares = f"partition=equal partition.sites={count} partition.labelled_share=1"
            data = f"sites=[] dataset.train_images={4 * count}"
            with running(MODELS["small model"], shares, data) as run:
                found = [profiled(lab, rounds, run, **parts) for _ in range(repeats)]
            print(f"deployed, {count} sites: {spread([each[0] for each in found])} s a round")
            print(f"  processor seconds a round: {found[-1][1]}")


def _node(index: int, turn: threading.Lock) -> None:
    from frugalfed.deploy.node import keep_node

    keep_node(Path(f"fed/sites/site{index}"), Path(f"{index}.sock"), None, None)


def _worker(index: int, turn: threading.Lock) -> None:
    with turn:
        from frugalfed.client import relay
        from frugalfed.simulation.sites import standalone_worker

    worker = standalone_worker(index, Path(f"state{index}"), None)

    def answer(task):
        with turn:  # torch's random state is the process's
            return worker(task)

    relay.serve(Path(f"{index}.sock"), answer)


if __name__ == "__main__":
    work, turn = {"nodes": _node, "workers": _worker}[sys.argv[1]], threading.Lock()
    for index in range(int(sys.argv[2])):
        threading.Thread(target=work, args=(index, turn)).start()
    threading.Event().wait()  # once this thread has ended, Python starts no thread pool
