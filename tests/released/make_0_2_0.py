"""Makes `0.2.0.tar.xz`: what users stored with that release, and what it then gave them.

    python tests/released/make_0_2_0.py    # with frugalfed 0.2.0 (commit c7e6eda) installed

The archive stands for files on users' disks, so it is never made with a later version. It holds:

    encoder/                a tiny DINOv2 with random weights, in place of the published one
    finished/, waiting/     pilots: plain, secure and private, and (waiting only) recommended
    stopped/                simulations that were interrupted in their second cycle
    *.safetensors           models with and without a decision
    fed/, sweep/            a federation's folder, and a sweep of one job
    north, south, ...       the sites of `SITES`, and `spent`, whose privacy budget is used up

The sites' masking keys are kept, since a secure run cannot go on without them. They guard noise.
"""

import io
import json
import re
import shutil
import sqlite3
from contextlib import closing, redirect_stdout, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import transformers
from making import draw, give, head_of, pack, requested, rows_of, run
from PIL import Image

import frugalfed
from frugalfed.results.run_folder import RunFolder
from frugalfed.simulation import sites as pilots

SITES = {
    "plain": ["north", "south"],
    "secure": ["east", "west", "centre"],
    "private": ["hill", "lake"],
    "recommended": ["bay"],
}
SMALL = "device=cpu engine.workers=1 dataset.size=8 augment.padding=0 train.epochs=2"
FROZEN = f"{SMALL} model=encoder model.pretrained=encoder model.frozen=true"
MEDICAL = f"{FROZEN} experiment=medical model.feature_precision=float32 query.budget=4"
DIGITS = "partition.sites=3 dataset.train_images=120 query.budget=10 query=random rounds=3"
STOPPED = {
    "cbafed": "strategy=cbafed strategy.warmup_rounds=1 strategy.tau=0 strategy.residual_every=2",
    "fed_consist": "strategy=fed_consist strategy.warmup_rounds=1",
    "fedavg_plus": "strategy=fedavg_plus strategy.residual_every=2",
    "fedirm": "strategy=fedirm strategy.warmup_rounds=1",
    "frugal": "strategy=frugal",
    "private": "strategy=private strategy.warmup_rounds=1 privacy.epsilon=8",
    "ridge": "strategy=ridge",
    "rscfed": "strategy=rscfed strategy.warmup_rounds=1",
    "secure": "strategy=ridge secure=true",
}
SWEEP = "-m seed=1 strategy=fedavg query=random cycles=1 rounds=1 dataset.train_images=100"


def printed(command):
    with redirect_stdout(io.StringIO()) as text:
        run(command)
    return text.getvalue()


def publish_encoder():
    """Published for 16 pixels and run at 8, so its position embeddings are resampled."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 3, "num_attention_heads": 2, "mlp_ratio": 2}
    config = transformers.Dinov2Config(image_size=16, patch_size=4, initializer_range=0.2, **sizes)
    transformers.Dinov2Model(config).save_pretrained("encoder")
    processor = {"size": {"height": 16}, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    Path("encoder/preprocessor_config.json").write_text(json.dumps(processor))


def set_policy(site, key, value):
    file = Path(site, "site.yaml")
    text, count = re.subn(rf"(?m)^  {key}: .*  #", f"  {key}: {value}  #", file.read_text())
    assert count == 1
    file.write_text(text)


def make_sites(rng):
    for site in [*(name for names in SITES.values() for name in names), "spent"]:
        draw(Path(f"{site}-images"), rng)
        run(f"site init {site} --images {site}-images --classes a,b,c")
        give(site, [f"{'abc'[n % 3]}{n}.png,{'abc'[n % 3]},p{n // 2}" for n in range(24)])
    run("site invite north second")
    set_policy("north", "approval", "true")
    set_policy("north", "strategies", "[ridge, fedavg]")
    set_policy("east", "secure", "true")
    set_policy("hill", "epsilon", 8)
    set_policy("spent", "epsilon", 2)
    # Two readers agree, and a third, who came last, does not.
    for reader, label in (("first", "a"), ("second", "a"), ("third", "b")):
        give("spent", [f"a24.png,{label},"], f"--by {reader}")


def pilot(kind, settings, folder, status):
    command = f"simulate sites=[{','.join(SITES[kind])}] {settings} run_dir={folder}/{kind}"
    if "north" not in SITES[kind]:
        run(command, status)
        return
    run(command, 3)
    run(f"site approve north {printed('site approve north').split()[-1]} --by officer")
    run(f"resume {folder}/{kind}", status)


def finish_runs():
    once = f"{MEDICAL} query=none cycles=1"
    pilot("plain", once, "finished", 0)
    pilot("private", f"{once} privacy.epsilon=4", "finished", 0)
    run(f"simulate sites=[spent] {once} privacy.epsilon=2 run_dir=finished/spent")

    run("federation init fed --host fed.example.org --sites east,west,centre,gone")
    run("federation revoke fed gone")
    for site in SITES["secure"]:
        run(f"site enrol {site} --bundle fed/sites/{site}")
    # As in a deployment, the sites check certificates and pin the roster.
    worker = pilots.real_worker
    with patch.object(pilots, "real_worker", lambda *a, **k: worker(*a, **k | {"remote": True})):
        pilot("secure", f"{once} secure=true", "finished", 0)

    run("site forget south --group p11 --yes")
    for name in ("b22.png", "c23.png"):
        Path("south-images", name).unlink(missing_ok=True)


def make_models(rng):
    """Return what each predicts, also for 16-bit and oblong images."""
    draw(Path("new-images"), rng)
    rows = [f"{path.name},{path.name[0]}" for path in Path("new-images").iterdir()]
    Path("new.csv").write_text("\n".join(["image,label", *rows]))
    labelled = "new-images --labels new.csv"
    run(f"calibrate finished/plain {labelled} --out calibrated.safetensors")
    run(
        f"threshold calibrated.safetensors {labelled} --class b --sensitivity 0.9 "
        "--out screening.safetensors"
    )
    deep = rng.integers(1000, size=(64, 64), dtype=np.uint16)
    deep[:20] += 2000
    deep[40, 40] = 65535
    Image.fromarray(deep).save("new-images/deep.png")
    Image.fromarray(rng.integers(256, size=(9, 27, 3), dtype=np.uint8)).save("new-images/wide.png")

    predictions = {}
    models = [*Path().glob("*.safetensors"), *Path("finished").iterdir()]
    for model in map(str, models):
        run(f"predict {model} new-images --out predicted.csv")
        predictions[model] = rows_of("predicted.csv")
    return predictions


def leave_runs_waiting():
    """Each has ended its first cycle, and one of its next requests has been answered."""
    pilot("plain", f"{MEDICAL} cycles=2", "waiting", 3)
    pilot("secure", f"{MEDICAL} cycles=2 secure=true", "waiting", 3)
    pilot("private", f"{MEDICAL} cycles=2 privacy.epsilon=6 query.budget=8", "waiting", 3)
    recommended = f"{FROZEN} experiment=recommended cycles=2 rounds=12 query.budget=4"
    pilot("recommended", f"{recommended} query.local_only.max_epochs=2", "waiting", 3)
    for kind, names in SITES.items():
        summary = json.loads(Path("waiting", kind, "summary.json").read_text())
        if summary["waiting"]["cycle"] == 1:
            answer_all(names)
            run(f"resume waiting/{kind}", 3)
        site = max(names, key=lambda name: len(requested(name)))
        first = requested(site)[0]
        give(site, [f"{first},{first[0]},"])
    return {site: requested(site) for names in SITES.values() for site in names}


def answer_all(names):
    for site in names:
        if images := requested(site):
            give(site, [f"{name},{name[0]}," for name in images])


def stop_runs():
    append = RunFolder.append_metrics

    def stopping(folder, line):
        if (line["cycle"], line["round"]) == (2, 3):
            raise KeyboardInterrupt
        append(folder, line)

    for name, settings in STOPPED.items():
        with (
            patch("frugalfed.server.loop.CHECKPOINT_SECONDS", 0),
            patch.object(RunFolder, "append_metrics", stopping),
            suppress(KeyboardInterrupt),
        ):
            frugalfed.simulate(FROZEN, DIGITS, settings, f"run_dir=stopped/{name}")


def state_of(site):
    with closing(sqlite3.connect(f"{site}/labels.sqlite")) as db:
        labels = dict(db.execute("SELECT path, label FROM labels JOIN files USING (image)"))
    seal = re.search(r"seal is (\w+)", printed(f"site audit {site}"))[1]
    check = json.loads(printed(f"site check {site} --json"))
    return {"labels": labels, "seal": seal, "check": check}


def store():
    rng = np.random.default_rng(0)
    publish_encoder()
    make_sites(rng)
    finish_runs()
    predictions = make_models(rng)
    open_requests = leave_runs_waiting()
    stop_runs()
    run(f"simulate {SWEEP} {SMALL} run_dir=sweep")
    shutil.copy("south-images/a0.png", "south-images/a0-copy.png")
    sites = {path.parent.name: state_of(path.parent) for path in Path().glob("*/site.yaml")}
    return {"predictions": predictions, "open": open_requests, "sites": sites}


def go_on():
    """What the release itself makes of the unfinished runs. A private run's noise never repeats."""
    for names in SITES.values():
        answer_all(names)
    runs = [str(path) for path in [*Path("waiting").iterdir(), *Path("stopped").iterdir()]]
    for name in runs:
        frugalfed.resume(name)
    return {"heads": {name: head_of(name) for name in runs if "private" not in name}}


if __name__ == "__main__":
    pack("0.2.0", store, go_on, ["sweep/*/checkpoint", "sweep/*/**/*.safetensors"])
