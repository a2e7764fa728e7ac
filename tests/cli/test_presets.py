from pathlib import Path

import published_files
import pytest
from every_method import brief
from kit import config_names, configured, frozen_vit, summary_of
from sites import cli, read_csv

import frugalfed
from frugalfed import config
from frugalfed.cli import tables

SMALL = [
    "dataset.path=data",
    "dataset.train_images=null",
    "partition.sites=2",
    "engine.workers=1",
    "device=cpu",
    "cycles=1",
    "rounds=1",
    "strategy.warmup_rounds=0",
    "train.epochs=1",
]

ON_FOLDERS = [name for name in config_names("experiment") if name.startswith(("med", "practice"))]


@pytest.mark.system
@pytest.mark.parametrize("name", sorted({*config_names("experiment")} - {*ON_FOLDERS}))
def test_every_preset_runs_a_round(name, monkeypatch):
    """Those for folders run below, and in test_medical.py, test_tuned.py and test_manual.py."""
    settings = configured(f"experiment={name}")
    published_files.write(settings.dataset.file or settings.dataset.name, Path("data"), monkeypatch)
    adapted = {
        "cbafed_vit": "model.pretrained=false model.input_size=32",
        "cbafed_cifar100": "partition.covering=false",  # each image here has a class of its own
        "cbafed_isic2018": "dataset.size=56 augment.resize=60",
    }
    if name.startswith("logo"):  # 5% of these few images is one, and a batch of one is skipped
        adapted[name] = "query.budget=0.2"
    result = frugalfed.simulate(f"experiment={name}", *SMALL, adapted.get(name, ""), progress=False)
    (line,) = result.metrics
    assert 0 < line["loss"] < 20  # neither untrained nor diverged
    assert line["steps"] >= line["sites"] >= 1
    assert summary_of(result.run_dir)["status"] == "finished"


def test_presets_have_the_papers_values():
    ours, plain = (
        configured(f"experiment=cbafed_isic2018 strategy={s}") for s in ("cbafed", "rscfed")
    )
    assert (ours.train.epochs, plain.train.epochs, ours.train.batch_size) == (11, 1, 12)
    assert (ours.strategy.beta, ours.strategy.labelled_weight) == (0.03, 0.5)
    assert configured("experiment=cbafed_vit").strategy.tau_h == 0.95
    assert configured("experiment=cbafed_partly_labelled").train.epochs == 6
    assert configured("experiment=cbafed_svhn variant=code").strategy.local_anchor == "first_epoch"
    assert configured("experiment=cbafed_svhn variant=paper").strategy.warmup_epochs == 11
    assert configured("experiment=cbafed_svhn").partition.covering
    code = configured("experiment=logo_dermamnist variant=code")
    assert (code.dataset.std, code.query.k_means_starts, code.partition.filling) == (
        (0.5,),
        10,
        True,
    )
    logo = configured("experiment=logo_cifar10 variant=paper")
    assert (logo.cycles * logo.query.budget, logo.query.local_only["lr_drop_unit"]) == (
        0.8,
        "epochs",
    )


@pytest.mark.system
@pytest.mark.parametrize("name", config_names("table"))
def test_every_row_and_column_of_a_table_composes(name):
    jobs = tables.jobs_for([f"table={name}", "seed=1"], sweep=True)
    cells = jobs.table[1].cells
    edge = [
        config.compose_job(job).model_dump_json()
        for job, cell in zip(jobs.overrides, cells, strict=True)
        if cell.row == cells[0].row or cell.column == cells[0].column
    ]
    # LoGo has no selector, so the columns of both selectors share its runs.
    shared = sum("query=logo" in job for job in jobs.overrides) // 2
    shared *= jobs.table[1].compare == "LoGo"
    assert len(set(edge)) == len(edge) - shared > 3


@pytest.mark.system
def test_a_tables_report_has_the_published_figures_and_marks_a_smaller_run(monkeypatch):
    published_files.write("fashion_mnist", Path("data"), monkeypatch)
    sweep = ["simulate", "-m", "table=cbafed_accuracy", "table.column=Fashion-MNIST", *SMALL]
    for row in ("Lower bound", "CBAFed"):
        cli(*sweep, "model=cnn3", f"table.row={row}")
    cli("report", "runs", "--out", "all.html")
    lower, ours = read_csv("all_files/published-fashion-mnist.csv")
    assert (lower["Accuracy"][-7:], ours["AUC"][-7:]) == ("(74.87)", "(98.48)")
    assert (ours["Seeds"], ours["As published"]) == ("1", "no")
    assert "Not run at full size" in Path("all.html").read_text()


def test_a_part_of_a_name_chooses_all_the_columns_that_have_it():
    def columns(table, *more):
        cells = tables.jobs_for([f"table={table}", "seed=1", *more], sweep=True).table[1].cells
        return list(dict.fromkeys(cell.column for cell in cells))

    assert len(columns("logo_penalties", "table.row=LoGo")) == 38
    assert len(columns("logo_selectors", "table.column=SVHN")) == 3 * 4
    one = "SVHN, alpha 1, imbalance 10"
    assert columns("logo_selectors", f"table.column={one}") == [one]


@pytest.mark.system
def test_tables_without_published_figures_show_wins_and_curves(monkeypatch):
    published_files.write("svhn", Path("data"), monkeypatch)
    small = [*SMALL, "model=cnn3", "dataset.size=8", "augment.resize=8"]
    chosen = ["table.column=SVHN, G", "table.row=LoGo,Entropy", "seed=1,2"]
    cli("simulate", "-m", "table=logo_penalties", *chosen, *small)
    chosen = ["table.column=ResNet-18", "table.row=Skip 2", "rounds=3"]
    cli("simulate", "-m", "table=cbafed_skip", *small, *chosen)
    cli("report", "runs", "--out", "all.html")
    # The first cycle is shared, so nobody wins it.
    assert read_csv("all_files/wins-and-defeats-by-setting.csv")[0] == {
        "Settings": "All settings",
        "Beats Entropy": "0",
        "Loses to Entropy": "0",
    }
    assert "(" not in read_csv("all_files/published-resnet-18.csv")[0]["Accuracy"]
    drawn = {path.stem for path in Path("all_files").glob("*.svg")}
    assert {"curves-resnet-18", "wins-and-defeats-of-logo"} <= drawn


def test_a_cycles_last_rounds_are_all_scored():
    assert [line["round"] for line in brief("eval_last=2 cycles=1").metrics if "auc" in line] == [
        2,
        3,
    ]


@pytest.mark.system
@pytest.mark.parametrize("name", ["medical_quick", "medical_cbafed", "medical_fedavg"])
def test_the_medical_presets_ask_for_labels_and_learn_on_a_frozen_encoder(name):
    small = "dataset=digits dataset.size=8 dataset.train_images=300 partition.sites=2 cycles=2"
    words = f"experiment={name} {small} engine.workers=1 query.budget=30 rounds=20"
    result = frugalfed.simulate(words, *frozen_vit(), progress=False)
    assert result.labels == 120
    assert result.accuracy > 0.15  # chance is 0.1, and the encoder's weights are random
