import itertools
import shutil
from functools import cache
from pathlib import Path

import pytest
from every_method import brief
from kit import CBAFED, noise, summary_of
from sites import cli

import frugalfed
from frugalfed.results.run_folder import RunFolder
from frugalfed.server import loop


@cache
def unbroken_run(*overrides):
    return brief(*overrides)


def stop_at(patch, owner, method, call):
    original, calls = getattr(owner, method), itertools.count(1)

    def stopping(*arguments):
        if next(calls) == call:
            raise KeyboardInterrupt
        return original(*arguments)

    patch.setattr(owner, method, stopping)


def stopped(method, call, *overrides, owner=RunFolder, every=0, **parts):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_SECONDS", every)
        stop_at(patch, owner, method, call)
        with pytest.raises(KeyboardInterrupt):
            brief(*overrides, "run_dir=stopped", **parts)
    assert summary_of("stopped")["status"] == "stopped"


def untimed(result):
    return [{key: line[key] for key in line.keys() - {"seconds"}} for line in result.metrics]


def assert_resumes_exactly(*overrides):
    resumed, unbroken = frugalfed.resume("stopped", progress=False), unbroken_run(*overrides)
    assert resumed.model_sha256 == unbroken.model_sha256
    assert (resumed.cycles, untimed(resumed)) == (unbroken.cycles, untimed(unbroken))


@pytest.mark.parametrize("call", range(1, 7))
def test_stopped_after_sites_saved_their_state_but_before_the_server_did(call):
    stopped("write_checkpoint", call, *CBAFED)
    assert_resumes_exactly(*CBAFED)


@pytest.mark.parametrize("strategy", ["fedavg", "fedavg_plus", "cbafed"])
@pytest.mark.parametrize("every", [0, 999])
def test_stopped_in_the_second_cycle(strategy, every):
    overrides = [f"strategy={strategy}", "rounds=5"]
    stopped("append_metrics", 10, *overrides, every=every)
    assert_resumes_exactly(*overrides)


def test_stopped_after_the_last_round():
    stopped("_finish", 1, *CBAFED, owner=loop.Loop)
    assert_resumes_exactly(*CBAFED)


def test_a_moved_folder_resumes():
    stopped("append_metrics", 3, *CBAFED)
    Path("stopped").rename("moved")
    assert frugalfed.resume("moved").model_sha256 == unbroken_run(*CBAFED).model_sha256


def test_a_finished_run_is_left_alone():
    folder = brief().run_dir
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    frugalfed.resume(folder)
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


def test_lost_site_state_is_no_silent_reset():
    stopped("append_metrics", 3, *CBAFED)
    shutil.rmtree("stopped/checkpoint/sites/site1/state")
    with pytest.raises(frugalfed.InputError, match=r"site1: The training state .* is gone"):
        frugalfed.resume("stopped")
    assert summary_of("stopped")["status"] == "failed"


def test_a_custom_data_set_must_be_given_again_unchanged():
    data, other = (frugalfed.Dataset.from_arrays(noise(300, seed=s), [0, 1] * 150) for s in (0, 1))
    stopped("append_metrics", 3, dataset=data)
    with pytest.raises(frugalfed.InputError, match=r"resume\(RUN, dataset=\.\.\.\)"):
        frugalfed.resume("stopped")
    with pytest.raises(frugalfed.InputError, match="data set has changed"):
        frugalfed.resume("stopped", dataset=other)
    assert (
        frugalfed.resume("stopped", dataset=data).model_sha256 == brief(dataset=data).model_sha256
    )


def test_stopped_before_a_cycles_model_was_written():
    stopped("_hand_out_model", 1, *CBAFED, owner=loop.Loop)
    assert_resumes_exactly(*CBAFED)
    assert list(RunFolder(Path("stopped")).cycle_models()) == [1, 2]


@pytest.mark.report
def test_a_run_stopped_in_mid_cycle_can_end_with_the_cycle_before():
    stopped("append_metrics", 5, *CBAFED)
    cli("resume", "stopped", "--finish")
    assert frugalfed.resume("stopped").model_sha256 == brief(*CBAFED, "cycles=1").model_sha256


@pytest.mark.report
@pytest.mark.parametrize("kept", [0, 0.5])
def test_metrics_that_were_cut_short_cost_only_their_lines(kept):
    stopped("append_metrics", 5, *CBAFED)
    metrics = Path("stopped/metrics.jsonl")
    metrics.write_bytes(metrics.read_bytes()[: int(kept * metrics.stat().st_size)])
    resumed, unbroken = frugalfed.resume("stopped"), unbroken_run(*CBAFED)
    assert resumed.model_sha256 == unbroken.model_sha256
    assert untimed(resumed)[-2:] == untimed(unbroken)[-2:]
    assert "metrics.jsonl was cut short" in Path("stopped/run.log").read_text()
    metrics.write_text('{"cycle": 1, "ro{"cycle"\n')
    with pytest.raises(frugalfed.InputError, match="line 1, is damaged"):
        frugalfed.resume("stopped")
