"""No score rests on an image or a patient that the model was trained on."""

import shutil
from pathlib import Path

import pytest
from kit import tiny
from sites import cli, edit_config, held_out, make_site, put, write_csv

import frugalfed
from frugalfed.assess.cases import score_folder, score_site
from frugalfed.assess.training import Training
from frugalfed.client.site import hold_out
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.overlap import leave_out_shared
from frugalfed.client.site.real_site import RealSite
from frugalfed.protocol.messages import RunSpec

PATHS = [f"{'abc'[n % 3]}/p{n // 2}_{n}.png" for n in range(60)]
ONCE = "strategy=fedavg query=none cycles=1 rounds=1"


def scored(run, folder, **options):
    model = frugalfed.load(run)
    training = Training.of(Path(run), model.saved, options.pop("patients", True))
    if folder == "site":
        return score_site(model, Path(folder), training)
    return score_folder(model, Path(folder), print, training=training, **options)


def test_new_sites_hold_out_the_same_images_and_stored_sites_keep_their_key():
    for name in ("north", "south", "stored"):
        make_site(PATHS, name=name)
    edit_config("format: 3", "format: 2", "stored")
    edit_config("hold_out_key: frugalfed", "hold_out_key: null", "stored")
    assert set() < held_out("north") == held_out("south") != held_out("stored")
    cli("site", "classes", "stored", "--add", "d")
    config = SiteFolder(Path("stored")).config
    assert config.hold_out_key == "stored"
    sides = [hold_out.deal(f"group {n}", config) == "hold_out" for n in range(20)]
    assert [n for n, held in enumerate(sides) if held] == [2, 10, 13]  # as in format 2


def test_a_pilot_scores_no_patient_whose_picture_another_site_has():
    make_site(PATHS, "--groups", r"(p\d+)", name="north")
    held = held_out("north")
    put("south-images/a/other_1.png", index=99)
    shutil.copy(f"north-images/{min(held)}", "south-images/copy.png")
    make_site([], name="south")
    (line,) = leave_out_shared([Path("south"), Path("north")], "0" * 32)
    assert "north is not scored on 2 held-out images" in line
    settings = frugalfed.configure("sites=[north,south] dataset.size=8").for_sites()
    site = RealSite(Path("north"), RunSpec(id="0" * 32, settings=settings, classes=tuple("abc")))
    assert len(site.held_out(1).ids) == len(site.hold_out_pool(1).ids) == len(held) - 2
    assert held_out("north") == held


def test_evaluate_leaves_out_what_a_pilot_trained_on():
    make_site(PATHS, "--groups", r"(p\d+)")
    held = held_out()
    run = tiny("sites=[site]", ONCE).run_dir
    trained = min(set(PATHS) - held).split("/")[1].split("_")[0]
    put(f"site-images/a/{trained}_later.png", index=99)
    found = scored(run, "site-images", groups=r"(p\d+)")
    assert (len(found.labels), found.trained_on) == (len(held), 61 - len(held))
    assert found.checked
    assert found.patients_known
    assert scored(run, "site").trained_on == 0
    found = scored(next(Path("site/models").glob("*.safetensors")), "site-images")
    assert (found.trained_on, found.patients_known) == (60 - len(held), False)

    Path("elsewhere").mkdir()
    loose = shutil.copy(Path(run, "model.safetensors"), "elsewhere")
    assert scored(loose, "site-images").trained_on == 60 - len(held)
    shutil.rmtree(run)
    assert not scored(loose, "site-images").checked

    assert scored(loose, "site").trained_on == 0
    edit_config("hold_out: 0.2", "hold_out: 0.5")
    cli("site", "hold-out", "site", "--deal-again")
    found = scored(loose, "site")
    assert (len(found.labels), found.trained_on) == (len(held), len(held_out() - held))


def test_evaluate_leaves_out_what_a_simulation_trained_on():
    for index, path in enumerate(PATHS):
        put(f"set/{path}", path[0], index)
    rows = [{"image": path, "label": path[0], "patient": n // 2} for n, path in enumerate(PATHS)]
    write_csv("set/labels.csv", rows)
    given = "dataset.labels=set/labels.csv dataset.train_images=null partition=equal"
    run = tiny(given, "partition.sites=2 partition.labelled_sites=2", ONCE).run_dir
    found = scored(run, "set", sheet=Path("set/labels.csv"))
    assert (len(found.labels), found.trained_on) == (12, 48)

    for index, row in enumerate(rows):
        put(f"new/{row['image']}", row["label"], index + 60)
    write_csv("new.csv", rows)
    assert scored(run, "new", sheet=Path("new.csv")).trained_on == 48
    assert scored(run, "new", sheet=Path("new.csv"), patients=False).trained_on == 0

    shutil.copytree("new", "split/train")
    shutil.copytree("new/a", "split/test/a")
    with pytest.raises(frugalfed.InputError, match=r"All 20 labelled images .* training images"):
        scored(run, "split", split="test")
