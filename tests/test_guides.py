"""Follows each guide's commands, in the folder that getting-started.md leaves behind."""

import re
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from manual import PAGES, commands_of, status_of
from releases import unpack
from sites import cli, put, read_csv, write_csv

from frugalfed import WaitingForLabels

pytestmark = pytest.mark.system

CLASSES = {"nevus": "a", "melanoma": "b", "keratosis": "c"}
SITES = ("north", "south", "west")
# A tiny encoder stands in for the published one.
SMALL = "model.pretrained=encoder dataset.size=8 scoring_batch=32 device=cpu engine.workers=1"
PLACEHOLDERS = {"RUN": "pilot", "SITE": "north", "DIR": "by-class", "FILE.npz": "absent.npz"}
# Each of these has a test of its own, since it starts from nothing or installs a package.
APART = {"extending.md", "getting-started.md", "tutorial.md"}


def draw_scans():
    rows = []
    for at, site in enumerate([*SITES, "new"]):
        for number in range(43 * at, 43 * at + 43):
            for name, digit in CLASSES.items():
                image = f"{site}/{name}-{number}.png"
                put(Path("scans", image), digit, number)
                rows.append({"image": image, "label": name, "source": site})
    write_csv("scans.csv", rows)
    write_csv("labels.csv", [row | {"image": f"scans/{row['image']}"} for row in rows])
    for name in CLASSES:
        Path("by-class", name).mkdir(parents=True)
        for path in Path("scans/new").glob(f"{name}-*"):
            shutil.copy(path, Path("by-class", name))


def fill_in(sheet):
    """Answer as an expert would."""
    rows = read_csv(sheet)
    for row in rows:
        row["label"] = row["image"].partition("-")[0]
    if rows:
        write_csv(sheet, rows)
    return bool(rows)


def answer(site):
    cli("site", "export", site, "--out", f"{site}.csv")
    if fill_in(f"{site}.csv"):
        cli("site", "import", site, f"{site}.csv")


def resolved(word):
    if word.endswith("/MODEL.safetensors"):
        return str(max(Path(word).parent.glob("*.safetensors")))
    return re.sub(r"\b(RUN|SITE|DIR|FILE\.npz)\b", lambda found: PLACEHOLDERS[found[1]], word)


def follow(page):
    """Run the page's commands, and return how many ran."""
    ran = 0
    for command in commands_of(page):
        program, *words = map(resolved, command.words)
        if program != "frugalfed":
            continue
        if words[:2] == ["site", "label"]:  # the page has its own tests
            for site in SITES:
                answer(site)
            continue
        if "serves" in command.comment or words[0] == "submit":  # tests/deploy has those
            continue
        if words[0] == "report" and not Path(words[1]).exists():  # of a sweep that was only shown
            continue
        if words[:2] == ["site", "import"] and words[3].startswith("ask/"):
            fill_in(words[3])
        if words[0] == "simulate" or "--settings" in words:
            # The others need a published data set or take hours, so their settings are checked.
            words += SMALL.split() if "experiment=medical" in words else ["--show"]
        is_pilot = words[0] == "simulate" and any(word.startswith("sites=") for word in words)
        cli(*words, status=WaitingForLabels.exit_status if is_pilot else status_of(command))
        ran += 1
        if "at each site; then label" in command.comment:
            for site in SITES:
                cli(*(site if word in SITES else word for word in words))
                answer(site)
    return ran


@pytest.fixture(scope="module")
def piloted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guides")
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        unpack("0.2.0", only=["encoder"])
        draw_scans()
        follow("docs/getting-started.md")
    return folder


def test_getting_started_ends_with_a_report_predictions_and_an_exported_model(piloted):
    assert len(read_csv(piloted / "predictions.csv")) == 129
    assert (piloted / "model.onnx").stat().st_size > 1000
    assert "melanoma" in (piloted / "pilot/report.html").read_text()


def runs_frugalfed(page):
    return any(command.words[0] == "frugalfed" for command in commands_of(page))


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name not in APART and runs_frugalfed(page)],
    ids=lambda page: page.name,
)
def test_a_guides_commands_run(page, piloted, tmp_path):
    shutil.copytree(piloted, tmp_path, dirs_exist_ok=True)
    for path in tmp_path.rglob("*.yaml"):
        path.write_text(path.read_text().replace(str(piloted), str(tmp_path)))
    assert follow(page)
