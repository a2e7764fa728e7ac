import itertools
import shutil
from pathlib import Path

import pytest
from kit import CBAFED, noise, summary_of, tiny

import frugalfed
from frugalfed.results.run_folder import RunFolder
from frugalfed.server import loop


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
            tiny(*overrides, "run_dir=stopped", **parts)
    assert summary_of("stopped")["status"] == "stopped"


def untimed(result):
    return [{key: line[key] for key in line.keys() - {"seconds"}} for line in result.metrics]


def assert_resumes_exactly(*overrides):
    resumed, unbroken = frugalfed.resume("stopped", progress=False), tiny(*overrides)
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
    assert frugalfed.resume("moved").model_sha256 == tiny(*CBAFED).model_sha256


def test_a_finished_run_is_left_alone():
    folder = tiny().run_dir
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
    assert frugalfed.resume("stopped", dataset=data).model_sha256 == tiny(dataset=data).model_sha256
