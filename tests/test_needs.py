import sys

import needs
import pytest


def test_a_missing_program_is_a_skip_by_name_and_in_ci_a_failure(monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    assert needs.program(sys.executable) == sys.executable
    with pytest.raises(pytest.skip.Exception, match="needs absent-program"):
        needs.program("absent-program")
    monkeypatch.setenv("CI", "true")
    with pytest.raises(BaseException, match="needs absent-program") as raised:
        needs.program("absent-program")
    assert raised.type is pytest.fail.Exception
