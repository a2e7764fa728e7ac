import subprocess
import sys
from pathlib import Path

from frugalfed.core.files import remove_partials, replacing

KILLED = """
import os, pathlib
from frugalfed.core.files import replacing

with replacing(pathlib.Path("killed")) as file:
    file.write(bytes(10**5))
    os.kill(os.getpid(), 9)
"""


def test_what_a_kill_left_is_removed_and_a_write_under_way_is_not():
    subprocess.run([sys.executable, "-c", KILLED])
    with replacing(Path("alive")) as file:
        file.write(bytes(10**5))
        assert len(list(Path().glob(".*.partial"))) == 2
        remove_partials([Path()])
    assert [path.name for path in Path().iterdir()] == ["alive"]
