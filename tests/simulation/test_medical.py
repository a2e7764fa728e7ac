"""`experiment=medical` with the published DINOv2, on small images."""

import re
import shlex
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from kit import ROOT, summary_of
from PIL import Image
from sites import answer_requests, cli, make_site, read_csv

import frugalfed
from frugalfed.client.worker import Worker

SMALL = ["engine.workers=1", "dataset.size=28", "model.input_size=28", "query.budget=10"]


@pytest.mark.usefixtures("dinov2")
def test_the_guides_pilot_in_ten_exchanges_a_cycle_gives_a_whole_model(monkeypatch):
    guide = (ROOT / "docs/getting-started.md").read_text()
    command = shlex.split(re.search(r"frugalfed (simulate .*run_dir=pilot)", guide)[1])
    assert "experiment=medical" in command
    names = ("north", "south", "west")
    for at, name in enumerate(names):
        make_site([f"{'abc'[n % 3]}{n}.png" for n in range(30)], name=name, start=42 * at)
    cli(*command, *SMALL, "cycles=1", status=3)
    for name in names:
        answer_requests(name)

    tasks, answer = [], Worker.__call__

    def counting(worker, packet):
        tasks.append(packet.parse().kind)
        return answer(worker, packet)

    monkeypatch.setattr(Worker, "__call__", counting)
    cli("resume", "pilot")
    of_the_cycle = [kind for kind in tasks if kind not in ("hello", "finish")]
    assert tasks.count("train") == 4 * len(names)
    assert len(of_the_cycle) <= 10 * len(names)
    assert summary_of("pilot")["labels"] == 30

    cli("predict", "pilot", "west-images", "--out", "out.csv")
    rows = read_csv("out.csv")
    assert sum(row["label"] == row["image"][0] for row in rows) >= 27
    cli("export", "pilot", "--format", "onnx", "--out", "model.onnx")
    image = np.asarray(Image.open(Path("west-images", rows[0]["image"])).convert("RGB"))
    (probs,) = onnxruntime.InferenceSession("model.onnx").run(None, {"image": image[None]})
    assert probs.max() == pytest.approx(float(rows[0]["confidence"]), abs=2e-3)
    again = frugalfed.configure("experiment=medical start_from=pilot")
    assert again.dataset.size == 28
