"""Runs on real site folders, which stop for people's labels."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from kit import summary_of
from PIL import Image
from sites import (
    answer_requests,
    check,
    cli,
    deal_evenly,
    held_out,
    import_text,
    make_site,
    put,
    read_csv,
    truth,
)

from frugalfed.client.site.folder import SiteFolder
from frugalfed.protocol import messages
from frugalfed.results.run_folder import RunFolder

QUICK = [
    "device=cpu",
    "engine.workers=1",
    "strategy=fedavg",
    "dataset.size=8",
    "augment.padding=0",
    "rounds=6",
    "train.epochs=2",
]


def flat(classes, count=30):
    return [f"{classes[index % len(classes)]}{index}.png" for index in range(count)]


def foldered(classes, count=30):
    return [f"{path[0]}/{path}" for path in flat(classes, count)]


def pilot(sites, *overrides, run="run", status=0):
    return cli("simulate", f"sites=[{sites}]", *QUICK, f"run_dir={run}", *overrides, status=status)


@pytest.fixture
def unlabelled():
    make_site(flat("ac"), name="site")
    make_site(flat("abc"), name="west", start=30)
    deal_evenly("site", "west")


@pytest.mark.usefixtures("unlabelled")
def test_a_run_waits_for_people_and_a_second_run_reuses_every_label(tmp_path):
    shown = pilot("site,west", "query.budget=10", status=3)
    assert "10 from site, 10 from west" in shown
    assert f"frugalfed resume {tmp_path / 'run'}" in shown
    first = answer_requests("site") + answer_requests("west", most=7)
    assert "waiting for labels: 3 from west." in cli("resume", "run", status=3)
    assert summary_of("run")["waiting"]["owed"] == {"west": 3}
    first += answer_requests("west")
    assert "Cycle 2 is waiting" in cli("resume", "run", status=3)
    chosen = answer_requests("site") + answer_requests("west")
    assert len(first + chosen) == 40
    assert not held_out() & set(chosen[:10])
    assert re.search(r"Balanced accuracy +[\d.]+% \(\d", cli("resume", "run"))
    summary = summary_of("run")
    assert [cycle["labels"] for cycle in summary["cycles"]] == [20, 40]
    assert summary["cycles"][-1]["evaluated_on"] == ["site", "west"]
    assert summary["cycles"][-1]["evaluation"]["images"] == 10
    _, kept = sorted(Path("west/models").iterdir())
    assert json.loads(cli("evaluate", kept, "west", "--json"))["evaluation"]["images"] == 5
    pilot("site,west", "cycles=1", run="second")
    assert (summary_of("second")["labels"], check()["requested"]) == (40, 0)


@pytest.mark.usefixtures("unlabelled")
def test_requests_end_as_answered_skipped_gone_or_withdrawn():
    pilot("site,west", "query.budget=4", "cycles=3", status=3)
    answered = answer_requests("site", most=2)
    cli("site", "export", "site", "--out", "rest.csv")
    skipped, gone = (row["image"] for row in read_csv("rest.csv"))
    import_text(f"image,label\n{skipped},cannot tell")
    Path("site-images", gone).unlink()
    cli("site", "withdraw", "west")
    assert "Cycle 2 is waiting" in cli("resume", "run", status=3)
    pilot("site", "query.budget=99", run="everything", status=3)
    assert set(answer_requests("site")) == set(flat("ac")) - {gone, skipped, *answered} - held_out()


@pytest.mark.usefixtures("unlabelled")
@pytest.mark.parametrize("by_deadline", [False, True])
def test_going_on_early_and_a_late_answer(by_deadline):
    flags = [] if by_deadline else ["--no-wait"]
    pilot("site", "query.budget=8", "label_deadline_hours=1", status=3)

    def resume(status):
        if by_deadline:
            folder = RunFolder(Path("run"))
            waiting = folder.summary().waiting
            folder.update_summary(
                waiting=waiting.model_copy(update={"since": waiting.since.replace(year=2000)})
            )
        return cli("resume", "run", *flags, status=status)

    assert "before some site has a label" in resume(3)
    cli("site", "export", "site", "--out", "late.csv")
    answer_requests("site", most=5)
    assert "Going on without these labels: 3 from site" in resume(3)
    assert check()["requested"] == 8  # only the second cycle's
    late = read_csv("late.csv")[-1]["image"]
    import_text(f"image,label\n{late},{truth(late)}")
    resume(0)
    assert [cycle["labels"] for cycle in summary_of("run")["cycles"]] == [5, 6]


def test_classes_are_matched_by_name_and_the_model_can_be_used():
    make_site(foldered("ac"), name="east", classes="c,b,a")
    make_site(foldered("abc"), name="west", start=30)
    deal_evenly("east", "west")
    pilot("west,east", "query=none", "rounds=15")
    summary = summary_of("run")
    assert summary["classes"] == ["c", "b", "a"]
    assert summary["cycles"][0]["label_counts"] == {"east": [12, 0, 12], "west": [8, 8, 8]}
    for index, path in enumerate(foldered("abc"), 100):
        put(Path("new", path), truth(path), index)
    Path("new/=broken.jpg").write_bytes(b"\xff\xd8")
    Path("new/clip.mp4").write_bytes(b"a film")
    shown = cli("predict", "run", "new", "--out", "out.csv")
    assert "=broken.jpg cannot be read" in shown
    assert "clip.mp4 is passed over" in shown
    broken, *rows = read_csv("out.csv")
    assert list(broken.items())[:2] == [("image", "'=broken.jpg"), ("label", "")]
    assert list(broken)[:6] == ["image", "label", "confidence", "c", "b", "a"]
    assert sum(row["label"] == truth(row["image"]) for row in rows) >= 27
    assert all(row["confidence"] == row[row["label"]] for row in rows)


@pytest.mark.system
@pytest.mark.parametrize(
    "settings", ["model=cnn3 dataset.channels=1", "model=resnet18 dataset.channels=3"]
)
def test_onnx_runtime_gives_the_answers_of_predict(settings):
    make_site(foldered("abc"))
    pilot("site", "query=none", "rounds=2", "dataset.size=16", *settings.split())
    Path("new").mkdir()
    for index, sides in enumerate([(8, 8), (16, 16), (90, 40), (700, 300)]):
        grey = [
            Image.open(f"site-images/{path}").resize(sides)
            for path in foldered("abc")[index : index + 3]
        ]
        Image.merge("RGB", grey).save(f"new/{index}.png")
    cli("predict", "run", "new", "--out", "out.csv")
    cli("export", "run", "--format", "onnx", "--out", "model.onnx")
    assert b"site-packages" not in Path("model.onnx").read_bytes()
    session = onnxruntime.InferenceSession("model.onnx")
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    for row in read_csv("out.csv"):
        batch = np.stack([np.asarray(Image.open(f"new/{row['image']}"))] * 3)
        probs = session.run(["probabilities"], {"image": batch})[0][2]
        assert probs == pytest.approx([float(row[name]) for name in classes], abs=5e-3)


def test_sites_with_other_classes_are_refused_by_name():
    make_site(foldered("ac"), name="east", classes="a,c")
    make_site(foldered("abc"), name="west")
    assert "east and west have different classes: only one has b" in pilot("west,east", status=2)
    assert "Two sites are named west" in pilot("west,west", status=2)
    assert "site init" in pilot("west,absent", status=2)
    assert not Path("run").exists()


def test_a_held_out_patients_other_photos_are_neither_requested_nor_trained_on(monkeypatch):
    paths = [
        f"p{patient}/{'abc'[patient % 3]}{photo}.png" for patient in range(15) for photo in range(3)
    ]
    make_site(paths, "--groups", "folder")
    import_text("\n".join(["image,label", *(f"{path},{truth(path)}" for path in paths[::3])]))
    deal_evenly()
    sent, original = [], messages.Packet.of
    monkeypatch.setattr(
        messages.Packet, "of", lambda *parts: sent.append(parts[0]) or original(*parts)
    )
    pilot("site", "query.budget=99", status=3)
    (sizes,) = (each for each in sent if isinstance(each, messages.Sizes))
    assert (sizes.labelled, sizes.unlabelled, sizes.held_out) == (12, 24, 3)
    assert set(answer_requests("site")) == set(paths) - set(paths[::3]) - held_out()
    assert not any(
        secret in each.model_dump_json() for each in sent for secret in ("png", "p1", "site-images")
    )


@pytest.mark.usefixtures("unlabelled")
def test_a_site_caps_its_requests():
    config = Path("west/site.yaml")
    config.write_text(config.read_text().replace("max_requests: null", "max_requests: 3"))
    assert "9 from site, 3 from west" in pilot("site,west", "query.budget=9", status=3)


def test_what_changes_during_a_cycle_waits_for_the_next(monkeypatch):
    make_site(foldered("abc") + flat("abc", 60)[30:])
    shutil.copytree("site", "copy")
    overrides = ["strategy=cbafed", "strategy.warmup_rounds=2", "strategy.tau=0", "query=none"]
    pilot("copy", *overrides, run="unbroken")
    with monkeypatch.context() as patch:
        patch.setattr("frugalfed.server.loop.CHECKPOINT_SECONDS", 0)
        append = RunFolder.append_metrics

        def stop_in_round_5(folder, line):
            if line["round"] == 5:
                raise KeyboardInterrupt
            append(folder, line)

        patch.setattr(RunFolder, "append_metrics", stop_in_round_5)
        pilot("site", *overrides, status=1)
    Path("site-images/a/a0.png").unlink()
    put("site-images/b/new.png", "b", 150)
    import_text("image,label\nb31.png,b")
    cli("resume", "run")
    assert summary_of("run")["model_sha256"] == summary_of("unbroken")["model_sha256"]


def test_site_paths_may_hold_spaces_and_brackets():
    make_site(foldered("abc"), name="St. Mary (2)")
    pilot("St. Mary (2)", "query=none", "rounds=1")
    assert summary_of("run")["cycles"][0]["evaluated_on"] == ["St. Mary _2_"]


@pytest.mark.usefixtures("unlabelled")
def test_the_answers_that_corrected_the_model_are_counted_if_there_are_enough():
    pilot("site,west", "query.budget=10", "query=random", "rounds=1", status=3)
    for name in ("site", "west"):
        answer_requests(name)
    cli("resume", "run", status=3)
    with SiteFolder(Path("west")).reading() as db:
        rows = db.execute("SELECT path, guess FROM requests JOIN files USING (image)").fetchall()
    wrong = sum(guess[0] != truth(path) for path, guess in rows if guess)
    assert 0 < wrong < 10
    answer_requests("west")
    answer_requests("site", most=4)
    assert f"{wrong} of 10 answers corrected" in cli("resume", "run", "--no-wait")
    assert [c["corrections"] for c in summary_of("run")["cycles"]] == [{}, {"west": [10, wrong]}]
