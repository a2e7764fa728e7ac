import errno
import os
import signal

from frugalfed.deploy.child import Child


def test_a_child_ends_where_an_empty_group_may_not_be_signalled(monkeypatch):
    def as_on_macos(group, sent):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "killpg", as_on_macos)
    with Child(["sleep", 60]) as child:
        assert child.alive()
    assert child.process.returncode == -signal.SIGTERM
