import pytest
import yaml

from frugalfed.client.site.yaml_edit import with_values
from frugalfed.core.errors import InputError

BLOCK = "# top\nclasses:\n- a  # mild\n- b\n- c  # rare\n\n# below\nname: 007\n# end\n"


def test_an_entry_keeps_its_comment_and_the_lines_below_stay_below():
    edited = with_values(BLOCK, {"classes": ["x", "a", "c", "no"]})
    assert edited == BLOCK.replace("- a", "- x\n- a").replace("- b\n", "").replace(
        "rare\n", "rare\n- 'no'\n"
    )


@pytest.mark.parametrize("new", [["c", "a"], ["z"], [], {"a": ["x", "y"]}, {"k": {"n": "1"}}, "7"])
@pytest.mark.parametrize(
    "old",
    [
        "\n- a\n- c",
        "\n  - a\n  - c # rare",
        " [a, c]",
        " {}",
        "",
        " x",
        "\n  a: [x]\n  k:\n    n: 2",
    ],
)
@pytest.mark.parametrize("rest", ["", "others: [null, True, 1e3, 2026-02-30, 'no', ~]\n"])
def test_only_that_key_changes(old, new, rest):
    text = f"# top\nname: 007\nkey:{old}\n# ask Zoë\n{rest}# end\n"
    edited = with_values(text.replace("\n", "\r\n"), {"key": new})
    assert yaml.load(edited, yaml.BaseLoader) == yaml.load(text, yaml.BaseLoader) | {"key": new}
    assert edited.startswith("# top\nname: 007\n")
    assert edited.endswith(f"# ask Zoë\n{rest}# end\n")


def test_a_new_key_is_added():
    assert with_values(BLOCK, {"hold_out": 0.1}) == f"{BLOCK}hold_out: 0.1\n"


def test_a_repeated_key_is_not_settled_by_an_edit():
    with pytest.raises(InputError, match=r"site.yaml, line 2: .* Remove one"):
        with_values("a: 1\na: 2\n", {"b": 3})
