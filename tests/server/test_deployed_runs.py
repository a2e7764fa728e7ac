"""A deployed run with other methods, other versions, and a full disk."""

import errno
from pathlib import Path

import pytest
from federations import NAMES, RUN, make_sites, on_one_machine
from kit import summary_of
from second_device import second_device
from unruly_grid import TRAIN, Network, answering, deploy, left_out
from unruly_grid import quick_federation as quick_federation

import frugalfed
from frugalfed.core import files
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet
from frugalfed.results.run_folder import RunFolder

pytestmark = pytest.mark.system


def test_a_site_on_another_protocol_is_refused_by_name(monkeypatch):
    make_sites(labelled=True)

    def older(site, task, reply):
        if site != "west" or isinstance(task, messages.Hello):
            return None
        with monkeypatch.context() as patch:
            patch.setattr(messages, "VERSION", "0.0.1")
            patch.setattr(messages, "PROTOCOL", 1)
            return grid._workers[site](Packet.of(task))

    grid = Network(older)
    assert "west is left out: It runs frugalfed 0.0.1" in deploy(grid, *TRAIN).log_file.read_text()


def test_a_site_on_another_version_of_the_same_protocol_takes_part(monkeypatch):
    make_sites(labelled=True)
    monkeypatch.setattr(messages, "VERSION", "0.2.9")
    assert left_out(deploy(Network(), *TRAIN)) == [None] * 4


def test_methods_that_send_more_than_one_model_or_take_a_survey_deploy_too():
    make_sites()
    run = [word for word in RUN if not word.startswith(("strategy.r", "strategy.t"))]
    run += ["strategy=rscfed", "query=fairfal", "query.local_only.max_epochs=2"]
    expected = on_one_machine(*run)
    RunFolder.create(frugalfed.configure("superlink=fed", "run_dir=run", *run))
    assert deploy(Network(answering)).summary().model_sha256 == expected["model_sha256"]


def test_a_full_disk_leaves_the_last_checkpoint_whole_and_nothing_piles_up(monkeypatch):
    make_sites(labelled=True)
    sizes, real = [], files.os.fsync

    def fill(site, task, reply):
        if site == "west" and isinstance(task, messages.Train):
            stored = [*Path("run").rglob("*.safetensors"), *Path("west/state").rglob("*.*")]
            sizes.append(len(stored))
            if len(sizes) == 6:
                monkeypatch.setattr(files.os, "fsync", no_space)

    def no_space(descriptor):
        if Path(f"/proc/self/fd/{descriptor}").resolve().suffix == files.PARTIAL_SUFFIX:
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        deploy(Network(fill), *TRAIN, "rounds=7")
    monkeypatch.setattr(files.os, "fsync", real)
    assert sizes[2] == sizes[5]
    folder, unbroken = deploy(Network()), deploy(Network(), *TRAIN, "rounds=7", run="unbroken")
    assert "Going on after round 5" in folder.log_file.read_text()
    assert folder.summary().model_sha256 == unbroken.summary().model_sha256


def test_the_server_leaves_its_gpu_alone_under_device_cpu():
    make_sites(NAMES[:1], labelled=True)
    with second_device() as gpu:
        deploy(Network(names=NAMES[:1]), "query=none", "sites=[east]")
    assert summary_of("run")["status"] == "finished"
    assert not gpu.ran
