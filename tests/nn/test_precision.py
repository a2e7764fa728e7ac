import itertools
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from kit import configured, frozen_cnn, network_for, noise, tiny

import frugalfed
from frugalfed.client import local_run
from frugalfed.core import parallel
from frugalfed.data.frames import FrameArray
from frugalfed.nn.device import CPU
from frugalfed.nn.encoder import Encoder
from frugalfed.nn.precision import pick_precision
from frugalfed.results.run_folder import RunFolder


@pytest.mark.system
@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_fast_features_are_near_the_exact_ones_and_ignore_their_batch(precision):
    vit = "model=encoder model.architecture=test_vit model.pretrained=false dataset.size=64"
    encoder, pixels = Encoder(network_for(configured(vit))), noise(6, 64)

    def features(cache, rows, precision):
        ids = list(map(str, rows))
        return encoder.features(
            Path(cache), "name", ids, FrameArray(pixels), np.array(rows), precision
        )

    fast = features("one", [0, 1, 2], precision)
    exact = features("one", [0, 1, 2], "float32")
    assert 0 < np.linalg.norm(fast - exact) < 0.05 * np.linalg.norm(exact)
    pixels[3:] = 255
    np.testing.assert_array_equal(features("two", [5, 4, 3, 1], precision)[3], fast[1])
    np.testing.assert_array_equal(features("two", [0, 1, 2], "float32"), exact)


@pytest.mark.parametrize(
    ("bf16", "vnni", "best"), [(1, 1, "bf16"), (0, 1, "int8"), (0, 0, "float32")]
)
def test_auto_takes_what_the_cpu_has(monkeypatch, bf16, vnni, best):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: bf16)
    monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: vnni)
    assert (pick_precision("auto", CPU), pick_precision("float32", CPU)) == (best, "float32")


def test_unlike_sites_work_together_and_each_keeps_its_precision_on_another_machine(monkeypatch):
    def on_machines(*best):
        offers = itertools.cycle(best)
        monkeypatch.setattr(local_run, "pick_precision", lambda *_: next(offers))

    overrides = [*frozen_cnn(), "model.feature_precision=auto strategy=ridge query=variance"]
    on_machines("bf16", "float32")
    unbroken = tiny(*overrides)
    assert unbroken.accuracy > 0.7
    log = RunFolder(unbroken.run_dir).log_file.read_text()
    assert "features in bf16: site0" in log
    assert "features in float32: site1" in log

    def interrupt(*_):
        raise KeyboardInterrupt

    on_machines("bf16", "float32")
    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "append_metrics", interrupt)
        with pytest.raises(KeyboardInterrupt):
            tiny(*overrides, "run_dir=moved")
    on_machines("float32", "float32")
    assert frugalfed.resume("moved", progress=False).model_sha256 == unbroken.model_sha256


def test_a_long_job_says_how_long_is_left(monkeypatch, caplog):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(parallel, "time", clock)
    with caplog.at_level("INFO"), parallel.long_job("Features", 100) as advance:
        for now, count in ((5, 5), (20, 15), (21, 1)):
            clock.now = now
            advance(count)
    assert caplog.messages == ["Features: 20 of 100, 0:01:20 left"]
