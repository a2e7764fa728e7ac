import os
import re
import shlex
import signal
import subprocess
from functools import partial
from pathlib import Path

import composing
import hydra
import pytest
import torch
from kit import COMMAND, TINY, config_names, rounds_done, run_command, summary_of, tiny, wait_until

import frugalfed
from frugalfed import config
from frugalfed.cli.main import OVERRIDES_HELP, main
from frugalfed.report.terminal import seconds_left

GROUPS = ["experiment", "strategy", "query", "dataset", "partition", "model", "engine"]
QUICK = [*TINY, "engine.workers=1", "strategy=fedavg", "query=random", "train.epochs=1", "rounds=1"]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("simulate round=3", "Did you mean rounds?"),
        ("simulate lr=0.1", "Did you mean train.lr?"),
        ("simulate train.epoch=1", "Did you mean train.epochs?"),
        ("simulate strategy=cbfed", "Did you mean cbafed?"),
        ("simulate strategy=1", "There is no strategy=1"),
        ("simulate warmup=7", "Choose from: 1, 2"),
        ("simulate table=logo_emd", "Add -m"),
        ("simulate -m table=logo", "logo_emd"),
        ("simulate -m table=cbafed_vit table.row=CBAfed", "Did you mean CBAFed?"),
        ("simulate -m table=cbafed_vit rounds=1,2", "only the seed"),
        ("simulate model.pretrained=true", "has no pretrained weights"),
        ("simulate model=resnet18 model.pretrained=absent", "absent is not a file"),
        ("simulate model=timm model.architecture=nope", "timm has no model nope"),
        ("simulate model=timm model.architecture=hf-hub:a/b", "timm has no model"),
        ("simulate dataset=medmnist dataset.file=blodmnist", "Did you mean bloodmnist?"),
        ("simulate dataset=ham10000", "no HAM10000_metadata.csv"),
        ("report absent --out x.html", "holds no run"),
        ("simulate experiment=nope", "small_active"),
        ("simulate strategy=fedavg strategy.tau=0.5", "no setting strategy.tau"),
        ("simulate +strategy.taw=0.5", "Did you mean tau?"),
        ("simulate +model.depth=3", "Remove it"),
        ("simulate rounds", "KEY=VALUE"),
        ("simulate rounds=[", "KEY=VALUE"),
        ("simulate rounds=many", "rounds=many: Input should be a valid integer"),
        ("simulate rounds=${nope}", "nope"),
        ("simulate strategy=fedavg rounds=0", "rounds=1"),
        ("simulate strategy.tau=2", "strategy.tau=2"),
        ("simulate query.budget=2.5", "whole number"),
        ("simulate seed=1,2", "Add -m"),
        ("simulate -m seed=interval(0,1)", "cannot be swept"),
        ("simulate -m train.lr=0.1,-1", "In train.lr=-1"),
        ("simulate device=gpu", "use auto, cpu"),
        (f"simulate device=cuda:{torch.cuda.device_count()}", "Use device=auto"),
        ("simulate query=none", "partition.labelled_sites=1"),
        ("simulate query=none partition.labelled_sites=1 cycles=2", "cycles=1"),
        ("simulate partition.labelled_sites=6", "at most sites"),
        ("simulate partition.sites=200", "Lower partition.sites"),
        ("simulate partition.sites=30 partition.alpha=0.001", "raise partition.alpha"),
        ("simulate partition=equal partition.sites=2000", "Lower partition.sites"),
        ("simulate dataset.train_images=5000", "has 1438 training images"),
        ("simulate dataset=folder", "needs dataset.path"),
        ("simulate dataset=folder 'dataset.path=no such (dir)'", "no such (dir) is not a folder"),
        ("simulate dataset=fashion_mnist dataset.path=absent", "is missing"),
        ("simulate dataset.path=.", "add dataset=folder"),
        ("simulate model=cnn4 dataset.size=8", "dataset.size=16"),
        ("simulate start_from=absent", "absent does not exist"),
        ("simulate run_dir=/dev/null/run", "Check that path"),
        ("simulate superlink=x", "frugalfed submit"),
        ("submit rounds=1", "superlink=NAME"),
        ("submit superlink=absent", "[superlink.absent]"),
        ("resume absent", "no config.yaml"),
    ],
)
def test_bad_input_gives_status_2_and_the_fix_before_any_run(arguments, advice, capsys):
    assert main(shlex.split(arguments)) == 2
    assert advice in capsys.readouterr().err
    assert not Path("runs").exists()


@pytest.mark.parametrize("name", ["my run (1), é=[x]", "it's ${here}", "123", "back\\slash"])
def test_any_path_can_be_the_run_folder_and_is_never_overwritten(name, capsys, tmp_path):
    assert main(["simulate", *QUICK, f"run_dir={name}"]) == 0
    summary, shown = summary_of(name), capsys.readouterr()
    assert f"{summary['accuracy']:.1%}" in shown.out
    assert str(tmp_path / name) in shown.out
    assert "On cpu: site0, site1" in shown.err
    assert main(["simulate", *QUICK, f"run_dir={name}"]) == 2
    assert summary_of(name) == summary


@pytest.mark.system
@pytest.mark.parametrize("group", GROUPS)
def test_every_option_composes(group):
    for name in config_names(group):
        assert name in frugalfed.configure(f"{group}={name}").model_dump_json()


@pytest.mark.parametrize("group", [*GROUPS, "table"])
def test_every_option_is_in_the_help(group):
    assert set(config_names(group)) <= set(re.findall(r"\w+", OVERRIDES_HELP))


def test_time_left_remembers_that_later_rounds_are_slower():
    last_cycle = {1: 1.0, 2: 1.0, 3: 10.0}
    assert seconds_left(last_cycle, 1, rounds=3, later_cycles=1) == 11 + 12
    assert seconds_left({1: 2.0}, 1, rounds=3, later_cycles=0) == 4


@pytest.mark.system
def test_a_sweep_goes_on_past_a_failure_and_skips_what_is_finished(capsys):
    sweep = [
        "simulate",
        *QUICK,
        "train.clip_norm=null",
        "-m",
        "train.lr=1e30,0.01",
        "seed=range(2)",
    ]
    assert main(sweep) == 1
    folders = list(Path("runs").glob("fedavg-*"))
    assert (
        sorted(summary_of(each)["status"] for each in folders) == ["failed"] * 2 + ["finished"] * 2
    )
    assert "train.lr=0.01 seed=1" in capsys.readouterr().out
    written = {path: path.stat().st_mtime_ns for path in Path("runs").glob("*/model.safetensors")}
    assert main(sweep) == 1
    assert {
        path: path.stat().st_mtime_ns for path in Path("runs").glob("*/model.safetensors")
    } == written


@pytest.mark.processes
@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_a_sweep_takes_hydras_launchers(launcher):
    sweep = ["-m", *QUICK, "cycles=1", "seed=1,2", f"hydra/launcher={launcher}"]
    done = run_command("simulate", *sweep, "run_dir=a b")
    assert done.returncode == 0, done.stderr
    assert len({summary_of(path)["model_sha256"] for path in Path("a b").glob("fedavg-*")}) == 2


@pytest.mark.processes
def test_ctrl_c_says_how_to_go_on(tmp_path):
    command = [*COMMAND, "simulate", *TINY, "rounds=9999", "run_dir=run"]
    # A shell that starts pytest in the background has it ignore Ctrl-C.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        wait_until(lambda: rounds_done("run"))
        process.send_signal(signal.SIGINT)
        shown = process.communicate(timeout=60)[1]
    assert shown.endswith(f"Stopped.\nTo go on: frugalfed resume {tmp_path / 'run'}\n")
    assert "Traceback" not in shown
    assert (process.returncode, summary_of("run")["status"]) == (1, "stopped")


@pytest.mark.system
@pytest.mark.parametrize(
    "strategy",
    [
        "fedavg",
        "fedavg partition=equal partition.labelled_share=1 site_fraction=0.5",
        "fed_consist",
        "fed_consist train.batch_size=8 strategy.unlabelled_ratio=3",
        "frugal rounds=12 strategy.threshold=0 strategy.site_mix=false",
    ],
)
def test_a_dry_run_counts_the_steps_of_the_real_one(strategy, capsys):
    overrides = [
        *f"strategy={strategy}".split(),
        "query=none",
        "cycles=1",
        "partition.labelled_sites=1",
    ]
    assert main(["simulate", "--dry-run", *TINY, *overrides]) == 0
    assert not Path("runs").exists()
    steps = sum(line["steps"] for line in tiny(*overrides).metrics)
    assert re.search(rf"the only job +{steps} +0:00:", capsys.readouterr().out)


def test_a_dry_run_of_ridge_counts_no_steps_and_times_the_features(capsys):
    frozen = ["strategy=ridge", "model.frozen=true", "query=random"]
    assert main(["simulate", "--dry-run", *TINY, *frozen]) == 0
    assert re.search(
        r"the only job +0 +0:00:.*features add up to 0:", capsys.readouterr().out, re.S
    )


@pytest.mark.processes
def test_an_ascii_locale_is_explained():
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = run_command("site", "init", "s", "--images", ".", "--classes", "Nævus,b", env=plain)
    assert (done.returncode, "PYTHONUTF8=1" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "overrides",
    [
        "rounds=3 strategy=fedavg query.budget=7 +strategy.note=1 ~train.clip_norm",
        "strategy.tau=0.5 experiment=cbafed_svhn variant=code strategy=cbafed warmup='2'",
    ],
)
def test_the_tests_shortcut_composes_as_hydra_does(overrides):
    with config.own_hydra(), hydra.initialize_config_module(config.CONFIG_MODULE, "app", "1.3"):
        arguments = config.CONFIG_NAME, overrides.split()
        assert composing.compose(*arguments) == hydra.compose(*arguments)
