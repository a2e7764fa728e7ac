import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from every_method import brief
from kit import ROOT, run_command, summary_of, tiny
from torch import nn

import frugalfed
from frugalfed.data.dataset import load_dataset


def with_dropout(channels, size, classes):
    return nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(channels * size * size, classes))


@pytest.mark.processes
def test_the_example_in_the_docs_runs_as_an_unguarded_script():
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)[1]
    Path("script.py").write_text(code)
    subprocess.run([sys.executable, "script.py"], check=True)
    (run,) = Path("runs").iterdir()
    assert summary_of(run)["accuracy"] > 0.7


def test_a_model_with_dropout_repeats():
    first = brief(model=with_dropout)
    torch.manual_seed(5)
    assert brief(model=with_dropout).model_sha256 == first.model_sha256


def test_the_loaded_model_has_the_reported_accuracy():
    result = tiny()
    test = load_dataset(frugalfed.configure("dataset.size=8").dataset, 0).test
    logits = result.load_model()((torch.from_numpy(test.images) / 255 - 0.3) / 0.3)
    assert (logits.argmax(1).numpy() == test.labels).mean() == result.accuracy


def test_a_custom_query_is_asked_after_the_first_cycle():
    budgets = []

    def first_few(pool, budget, rng):
        budgets.append(budget)
        return range(budget)

    assert brief(query=first_few).labels == 32
    assert budgets == [8, 8]


def test_a_bug_in_a_custom_query_shows_where_it_is():
    with pytest.raises(
        frugalfed.FrugalfedError, match=r"(?s)site0.*test_python\.py.*ZeroDivisionError"
    ):
        brief(query=lambda pool, budget, rng: 1 / 0)


@pytest.mark.parametrize("parts", [{"model": nn.Linear(2, 2)}, {"dataset": [1]}, {"query": "logo"}])
def test_a_part_of_the_wrong_kind_is_explained(parts):
    with pytest.raises(frugalfed.InputError, match=f"{next(iter(parts))} must"):
        tiny(**parts)


@pytest.mark.processes
def test_the_docs_package_adds_a_query_a_model_and_a_strategy(tmp_path, monkeypatch):
    page = (ROOT / "docs/extending.md").read_text()
    for name, code in re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", page, re.S):
        assert code.count("\n") < 30
        Path(name).write_text(code)
    flags = ["--no-build-isolation", "--no-index", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, "-t", "added", "."], check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "added"))
    done = run_command(*re.search(r"^frugalfed (.*)", page, re.M)[1].split(), "run_dir=run")
    assert done.returncode == 0, done.stderr
    assert summary_of("run")["accuracy"] > 0.6
    assert '"rarest"' in Path("run/checkpoint/sites/site0/request-2.json").read_text()
