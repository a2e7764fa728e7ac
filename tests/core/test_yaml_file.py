from pathlib import Path

import pytest
from sites import cli

from frugalfed.core import yaml_file
from frugalfed.core.errors import InputError
from frugalfed.core.yaml_file import read_yaml
from frugalfed.protocol.membership import Endpoint, Record
from frugalfed.results.run_folder import RunFolder

LAUGHS = "a0: &a0 lol\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(9)
)


def read(text, **options):
    Path("x.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_yaml(Path("x.yaml"), **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb:\n\t- 2\n", "x.yaml, line 3: .* Use spaces, not tabs"),
        ('a: 1\nb: "D:\\scans"\n', "line 2: .* single quotes"),
        ("a: 1\nb: x: y\n", "line 2: .* a value that has a colon"),
        ("a: [1, 2\nb: 3\n", "line 2: .* what starts on line 1"),
        ("a: 1\nb: é\n".encode("cp1252"), "line 2: this is not UTF-8"),
        ("a: 1\n---\nb: 2\n", "line 2: "),
        ("", "should have lines such as"),
        (LAUGHS, r"line 6: aliases \(\*name\) repeat values to over 250 kB"),
        ("a: &a [*a]\n", "line 1: aliases"),
        ("a: " + "[" * 600 + "]" * 600, "nested too deeply"),
        ("#" * 300_000, "is over 250 kB"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_an_error_gives_the_line_and_the_fix(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("as_text", [False, True])
def test_the_limit_on_values(monkeypatch, as_text):
    monkeypatch.setattr(yaml_file, "MAX_VALUES", 5)
    with pytest.raises(InputError, match="it has over 5 values"):
        read("a: [1, 2, 3]", as_text=as_text)


def test_a_wrong_value_and_an_unknown_key_are_given_their_lines():
    with pytest.raises(InputError, match=r"line 3: port=0.*\n.*line 4: There is no setting hots"):
        read("host: a\ninsecure: no\nport: 0\nhots: b\n").validated(Endpoint)


def test_a_repeated_key_gets_one_warning_and_the_last_counts(caplog):
    for _ in range(2):
        values = read("a:\n  b: 1\n  c: no\n  b: 007\nd:\n  b: 3\n", as_text=True).values
    assert values == {"a": {"b": "007", "c": "no"}, "d": {"b": "3"}}
    (warning,) = caplog.messages
    assert "x.yaml, line 4: a.b is also set on line 2" in warning


@pytest.mark.parametrize(
    ("name", "opened"), [("federation.yaml", Record.of), ("config.yaml", RunFolder)]
)
def test_a_federations_and_a_runs_file(name, opened):
    Path(name).write_text("format: 1\nhost: a: b\n")
    with pytest.raises(InputError, match=f"{name}, line 2: "):
        opened(Path())


def test_a_config_file_of_ones_own():
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/own.yaml").write_text("rounds: 1\nseed: a: b\n")
    overrides = f"hydra.searchpath=[file://{Path('mine').absolute()}]", "experiment=own"
    assert "own.yaml, line 2: " in cli("simulate", "--show", *overrides, status=2)
