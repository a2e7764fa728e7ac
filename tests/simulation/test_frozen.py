"""Runs that train a head on cached features."""

import re
import shlex
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from kit import ROOT, config_names, configured, frozen_cnn, network_for, noise, summary_of, tiny
from safetensors.numpy import load_file
from sites import answer_requests, cli, make_site, read_csv

import frugalfed
from frugalfed.data.dataset import load_dataset
from frugalfed.data.frames import FrameArray
from frugalfed.nn.blueprint import SavedModel
from frugalfed.nn.build import build_model
from frugalfed.nn.encoder import Encoder, Head
from frugalfed.nn.familiar import USUAL_CUT
from frugalfed.nn.network import Network
from frugalfed.protocol.weights import sha256_of
from frugalfed.results.run_folder import RunFolder

FROZEN = ["model.frozen=true", "strategy=frugal", "query=logo", "query.local_only.max_epochs=2"]


@pytest.fixture
def trained():
    """A small backbone that has learnt something."""
    return Path(frozen_cnn()[1].removeprefix("start_from="))


@pytest.fixture
def seen(monkeypatch):
    """How many images go through a backbone, batch by batch, without the padding."""
    counts, score = [], Network.score

    def counting(self, images, features=False):
        if not isinstance(self, Head):
            counts.append(len(images.rows.unique()))
        return score(self, images, features)

    monkeypatch.setattr(Network, "score", counting)
    return counts


def test_each_image_is_computed_once_and_only_the_head_changes(trained, seen):
    first = tiny(*FROZEN, f"start_from={trained}")
    assert sum(seen) == 200 + 359  # the sites' images and the test set
    seen.clear()
    assert tiny(*FROZEN, f"start_from={trained}").model_sha256 == first.model_sha256
    assert not seen
    before, after = (load_file(run / "model.safetensors") for run in (trained, first.run_dir))
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {"head.weight", "head.bias"}
    assert sha256_of(after) == first.model_sha256


@pytest.mark.parametrize("strategy", ["ridge", "fedavg"])
def test_a_frozen_model_knows_its_images_from_others(trained, strategy):
    run = tiny("model.frozen=true", f"start_from={trained} cycles=1 strategy={strategy}").run_dir
    model = frugalfed.load(run)
    digits = load_dataset(configured("dataset.size=8").dataset, 0).test.images
    assert model.score(digits).unfamiliar.mean() <= 0.02
    assert model.predict(np.full((8, 8), 255, np.uint8)).labels == [None]
    assert model.saved.familiar.cut != USUAL_CUT


def test_ridge_builds_on_the_head_of_a_frozen_run(trained):
    def ridge(start, labels):
        return tiny(
            "model.frozen=true strategy=ridge cycles=1", f"start_from={start} query.budget={labels}"
        )

    old = ridge(trained, 80)
    built_on = ridge(old.run_dir, 3)
    assert built_on.accuracy > ridge(trained, 3).accuracy + 0.1
    assert built_on.accuracy > old.accuracy - 0.1
    calibrations = [frugalfed.load(run.run_dir).decision.calibration for run in (old, built_on)]
    assert calibrations[0] == calibrations[1] is not None
    settings = RunFolder(built_on.run_dir).settings
    shutil.rmtree(old.run_dir)
    assert build_model(settings, old.classes, kept=built_on.run_dir / "models").inherited


def test_features_do_not_depend_on_what_the_cache_held():
    frozen = Encoder(network_for(configured("model=resnet18 dataset.size=64")))
    pixels, ids, rows = noise(35, 64), [str(n) for n in range(35)], np.arange(35)
    whole = frozen.features(Path("one"), "name", ids, FrameArray(pixels), rows)
    frozen.features(Path("two"), "name", ids[7:8], FrameArray(pixels), rows[7:8])
    np.testing.assert_array_equal(
        frozen.features(Path("two"), "name", ids, FrameArray(pixels), rows), whole
    )


def test_another_backbone_or_preprocessing_has_another_name_and_other_classes_do_not():
    def name(*overrides, classes=3, seed=0):
        frozen = Encoder(network_for(configured(*overrides), classes, seed=seed))
        return frozen.name

    assert name() == name(classes=5)
    assert len({name(), name(seed=1), name("dataset.mean=[0.9]")}) == 3


@pytest.mark.system
def test_every_method_runs_on_features_or_says_why_not(trained):
    strategies = [each for each in config_names("strategy") if not each.endswith("match")]
    strategies.remove("private")  # it permits one query
    strategies.remove("tuned")  # it needs an encoder with an adapter
    queries = [each for each in config_names("query") if each != "none"]
    for at, query in enumerate(queries):
        chosen = f"strategy={strategies[at % len(strategies)]} query={query} train.epochs=1"
        chosen += " augment.resize=10"
        assert tiny("model.frozen=true", f"start_from={trained}", chosen).labels == 80
    for name in ("fixmatch", "flexmatch"):
        with pytest.raises(frugalfed.InputError, match="distorts images"):
            tiny("model.frozen=true", f"start_from={trained}", f"strategy={name}")


def test_what_cannot_be_frozen_is_refused():
    with pytest.raises(frugalfed.InputError, match="needs a backbone that has learnt"):
        tiny(*FROZEN)

    def squashed(channels, size, classes):
        layers = torch.nn.Flatten(), torch.nn.Linear(size * size, classes), torch.nn.Tanh()
        return torch.nn.Sequential(*layers)

    start = tiny("strategy=fedavg cycles=1", model=squashed).run_dir
    with pytest.raises(frugalfed.InputError, match="cannot be frozen"):
        tiny(*FROZEN, f"start_from={start}", model=squashed)


def test_tiny_images_are_enlarged_for_frozen_imagenet_weights_alone():
    def side(overrides):
        return configured(f"model=resnet18 model.pretrained=true {overrides}").model.options

    assert side("model.frozen=true") == {"input_size": 96}
    assert side("model.frozen=true model.input_size=64") == {"input_size": 64}
    assert side("model.frozen=true dataset.size=128") == side("") == {"input_size": None}


@pytest.mark.report
@pytest.mark.usefixtures("published")
def test_the_guides_run_with_a_cache_that_is_deleted_on_the_way():
    guide = (ROOT / "docs/getting-started.md").read_text()
    command = shlex.split(re.search(r"frugalfed (simulate .*run_dir=pilot)", guide)[1])
    command += ["model=resnet18", "strategy=frugal", "query=logo", "rounds=20", "query.hold_out=0"]
    names = ("north", "south", "west")
    for at, name in enumerate(names):
        make_site([f"{'abc'[n % 3]}{n}.png" for n in range(40)], name=name, start=42 * at)
    cli(*command, "engine.workers=1", "dataset.size=96", "cycles=3", "query.budget=10", status=3)
    for status in (3, 3, 0):
        for name in names:
            answer_requests(name)
        shutil.rmtree("south/cache")
        cli("resume", "pilot", status=status)
        if len(summary_of("pilot")["cycles"]) == 2:
            cli("report", "pilot", "--out", "now.html")
            assert Path("now.html").read_text() == Path("pilot/report.html").read_text()
            assert read_csv("now_files/guesses-corrected.csv")[0]["west"].endswith(" of 10")
    _, _, kept = sorted(Path("west/models").glob("*.safetensors"))
    assert SavedModel.read(kept).sha256 == summary_of("pilot")["model_sha256"]
    cli("predict", kept, "west-images", "--out", "out.csv")
    assert sum(row["label"] == row["image"][0] for row in read_csv("out.csv")) >= 36

    def cached():
        with closing(sqlite3.connect("west/cache/features.sqlite")) as db:
            return db.execute("SELECT count(*) FROM features").fetchone()[0]

    count = cached()
    for path in sorted(Path("west-images").iterdir())[:20]:
        path.unlink()
    cli("site", "check", "west")
    assert count - 20 <= cached() < count
