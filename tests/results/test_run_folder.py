import hashlib
import json

import numpy as np
import pytest
from kit import tiny
from safetensors import safe_open
from safetensors.numpy import load_file

import frugalfed
from frugalfed.core.files import replacing
from frugalfed.results.checkpoint import Checkpoint
from frugalfed.results.run_folder import RunFolder
from frugalfed.results.tail import Tail


@pytest.fixture
def folder():
    return RunFolder.create(frugalfed.configure())


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out" / "file"
    with replacing(path) as file:
        file.write(b"old")
    with pytest.raises(TypeError), replacing(path) as file:
        file.writelines([b"half", None])
    assert [(p.name, p.read_bytes()) for p in path.parent.iterdir()] == [("file", b"old")]


def test_default_folders_never_collide(folder):
    assert RunFolder.create(folder.settings).path.name == f"{folder.path.name}-2"


def test_a_folder_has_one_writer(folder):
    with folder.writing(), pytest.raises(frugalfed.InputError, match="Another process"):
        frugalfed.resume(folder.path)
    assert folder.summary().status == "new"


def test_rewinding_drops_rounds_after_the_checkpoint(folder):
    folder.append_metrics({"round": 1})
    folder.write_checkpoint(Checkpoint({"done": 1}, {"x": np.ones(2)}))
    folder.append_metrics({"round": 2})
    assert folder.rewind().state == {"done": 1}
    assert folder.metrics() == [{"round": 1}]


def test_a_tail_waits_for_the_end_of_a_line(tmp_path):
    path = tmp_path / "log"
    tail = Tail(path)
    path.write_text("one\ntw")
    assert tail.lines() == ["one"]
    path.write_text("one\ntwo\n")
    assert (tail.lines(), tail.lines()) == (["two"], [])


def test_a_newer_format_is_refused(folder):
    config = folder.path / "config.yaml"
    config.write_text(config.read_text().replace("format: 3", "format: 4"))
    with pytest.raises(frugalfed.InputError, match="newer"):
        RunFolder(folder.path)


@pytest.mark.report
def test_the_files_of_a_finished_run():
    result = tiny("strategy=fedavg query=random")
    summary = json.loads((result.run_dir / "summary.json").read_text())
    assert (summary["format"], summary["status"], summary["labels"]) == (3, "finished", 80)
    assert [cycle["labels"] for cycle in summary["cycles"]] == [40, 80]
    assert (
        summary["accuracy"] == summary["cycles"][-1]["accuracy"] == result.metrics[-1]["accuracy"]
    )
    assert [(m["cycle"], m["round"]) for m in result.metrics] == [
        (c, r) for c in (1, 2) for r in (1, 2, 3)
    ]
    tensors = load_file(result.run_dir / "model.safetensors")
    content = b"".join(tensors[name].tobytes() for name in sorted(tensors))
    assert summary["model_sha256"] == hashlib.sha256(content).hexdigest()
    with safe_open(result.run_dir / "model.safetensors", "np") as file:
        assert json.loads(file.metadata()["blueprint"])["classes"] == list("0123456789")
    assert f"{summary['accuracy']:.1%}" in (result.run_dir / "report.html").read_text()
