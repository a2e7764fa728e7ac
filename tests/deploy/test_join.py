import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from frugalfed.deploy import child, flower_node, join


@pytest.mark.processes
@pytest.mark.parametrize(
    "last_words", ["INFO : SuperNode terminated gracefully.", "    sys.exit(flower_supernode())"]
)
def test_a_supernode_that_hangs_on_its_way_out_is_ended(last_words, monkeypatch, caplog):
    script = f"import time; print('SuperNode ID: 1'); print({last_words!r}); time.sleep(60)"
    command = [sys.executable, "-u", "-c", f"{script}; open('waited for', 'w')"]
    monkeypatch.setattr(flower_node, "node_command", lambda *_: command)
    monkeypatch.setattr(child, "GRACE_SECONDS", 0.1)
    join._run_node(Path(), SimpleNamespace(address="server", site="east"), Path("socket"), 0)
    assert "connecting again" in caplog.text
    assert not Path("waited for").exists()
