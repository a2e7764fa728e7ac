"""`experiment=medical` with a small DINOv2 from a folder."""

import json
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from kit import ROOT, frozen_cnn, requests, summary_of, tiny
from PIL import Image
from safetensors.numpy import load_file
from sites import answer_requests, cli, deal_evenly, make_site, read_csv
from transformers import Dinov2Config, Dinov2Model

import frugalfed
from frugalfed.client.worker import Worker

SMALL = ["engine.workers=1", "model.pretrained=weights", "model.input_size=28", "query.budget=10"]


def publish_encoder():
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    Dinov2Model(Dinov2Config(**sizes, image_size=56)).save_pretrained("weights")
    processor = {"size": 28, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    Path("weights/preprocessor_config.json").write_text(json.dumps(processor))


@pytest.mark.system
def test_the_guides_pilot_in_ten_exchanges_a_cycle_gives_a_whole_model(monkeypatch):
    guide = (ROOT / "docs/getting-started.md").read_text()
    command = shlex.split(re.search(r"frugalfed (simulate .*run_dir=pilot)", guide)[1])
    assert "experiment=medical" in command
    names = ("north", "south", "west")
    for at, name in enumerate(names):
        make_site([f"{'abc'[n % 3]}{n}.png" for n in range(30)], name=name, start=42 * at)
        deal_evenly(name)
    publish_encoder()
    cli(*command, *SMALL, "cycles=1", status=3)
    shutil.rmtree("weights")  # the run has its own copy
    for name in names:
        answer_requests(name)
        shutil.rmtree(f"{name}/cache")

    tasks, answer = [], Worker.__call__

    def counting(worker, packet):
        tasks.append(packet.parse().kind)
        return answer(worker, packet)

    monkeypatch.setattr(Worker, "__call__", counting)
    cli("resume", "pilot")
    of_the_cycle = [kind for kind in tasks if kind not in ("hello", "finish")]
    others = {"prepare", "request", "pin", "evaluate", "publish"}
    assert Counter(of_the_cycle) == {"train": 4 * len(names)} | dict.fromkeys(others, len(names))
    assert summary_of("pilot")["labels"] == 30

    cli("predict", "pilot", "west-images", "--out", "out.csv")
    rows = read_csv("out.csv")
    assert sum(row["label"] == row["image"][0] for row in rows) >= 20  # chance is 10
    assert {row["unfamiliar"] for row in rows} == {"false"}
    (at_the_site,) = Path("west/models").glob("*.safetensors")
    assert set(load_file(at_the_site)) == {"head.weight", "head.bias"}
    cli("predict", at_the_site, "west-images", "--out", "same.csv")
    assert read_csv("same.csv") == rows
    cli("export", "pilot", "--format", "onnx", "--out", "model.onnx")
    image = np.asarray(Image.open(Path("west-images", rows[0]["image"])).convert("RGB"))
    probs, _, unfamiliar = onnxruntime.InferenceSession("model.onnx").run(
        None, {"image": image[None]}
    )
    assert probs.max() == pytest.approx(float(rows[0]["confidence"]), abs=1e-5)
    assert unfamiliar.tolist() == [False]
    scored = json.loads(cli("evaluate", "pilot", "north", "--json"))
    in_the_run = summary_of("pilot")["cycles"][0]["per_site"]["north"]
    assert scored["evaluation"]["images"] == in_the_run["images"] > 0
    assert scored["accuracy"] == in_the_run["accuracy"]["value"]
    alone = "experiment=medical sites=[north] query=none cycles=1 model.input_size=28"
    assert frugalfed.simulate(alone, "start_from=pilot", progress=False).labels == 10


def test_the_query_makes_the_first_request_too_if_an_encoder_knows_the_images():
    def first_queries(*overrides):
        made = requests(tiny("cycles=1 rounds=0 strategy=fedavg", *overrides))
        return {each["query"] for each in made.values()}

    assert first_queries("query=variance", *frozen_cnn()) == {"variance"}
    assert first_queries("query=margin", *frozen_cnn()) == {"random"}
    assert first_queries("query=variance") == {"random"}
