"""The tutorial, and the manual's tools. test_guides.py and cli/test_python.py run the rest."""

import runpy
from pathlib import Path

import pytest
from kit import ROOT, summary_of
from manual import PAGES, commands_of, status_of
from sites import cli, make_site, read_csv, request
from sklearn.datasets import load_digits

from frugalfed.cli.main import _parser
from frugalfed.cli.practice import CLASSES


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_has_the_flags_that_a_page_gives_it(page):
    parser = _parser()
    for words, _ in commands_of(page):
        if words[0] == "frugalfed":
            own = words[1 : next((at for at, w in enumerate(words) if w in "&&|>"), len(words))]
            options, rest = parser.parse_known_args(own)
            assert all("=" in word and hasattr(options, "overrides") for word in rest), words


@pytest.mark.system
@pytest.mark.report
def test_the_tutorial_leads_from_nothing_to_right_predictions(monkeypatch):
    for command in commands_of("docs/tutorial.md"):
        program, *words = command.words
        if program == "cd":
            monkeypatch.chdir(words[0])
        elif "serves" not in command.comment:
            in_this_process = ["engine.workers=1"] if words[0] == "simulate" else []
            cli(*words, *in_this_process, status=status_of(command))
    summary = summary_of("pilot")
    assert (summary["status"], summary["labels"]) == ("finished", 120)
    assert "right" in Path("pilot/report.html").read_text()
    digits = load_digits().target
    rows = read_csv("predictions.csv")
    right = [row["label"] == CLASSES[digits[int(row["image"][6:10])] - 1] for row in rows]
    assert sum(right) > 0.8 * len(rows) > 70


def test_practice_never_touches_a_real_folder_or_site():
    make_site(["scan.png"])
    request(["scan.png"])
    assert "Name a new folder" in cli("practice", "init", "site", status=2)
    assert "is no practice site" in cli("practice", "answer", "site", status=2)


def test_a_table_of_results_has_means_and_paired_differences(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "scripts/manual")
    made = runpy.run_path(str(ROOT / "scripts/manual/result_tables.py"))["made"]
    Path("r.csv").write_text("m,seed,v\na,1,10\na,2,20\na,3,30\nb,1,11\nb,2,22\nb,3,33\n")
    plan = {"title": "M", "heading": "V", "rows": "m", "value": "v", "against": "a"}
    # The gaps are 1, 2 and 3, so the interval is 2 +- 4.30 / sqrt(3).
    assert made(plan | {"file": tmp_path / "r.csv"}).splitlines()[2:] == [
        "|`a`|20.0||",
        "|`b`|22.0|+2.0 (-0.5 to +4.5)|",
    ]
