"""Takes apart a cell that lists findings."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator

from frugalfed.data.text import folded
from frugalfed.targets.labels import JOINER, NONE, UNSURE

IsClass = Callable[[str], object]  # true of a text that names a class or a finding

USE_FINDINGS = "use `site init --findings`, or dataset.findings=true in a simulation"
_SEPARATORS = JOINER + ";,"  # in the order in which they are tried, as a name may have a comma
_NO_FINDING = re.compile(rf"{NONE}|normal|no[ _-]?(findings?|abnormality|abnormalities)\.?")
_PLAINLY_JOINED = re.compile(r"[|;]|,[^\W\d]")
_LONGEST_LIST = 10_000  # characters


def means_none(text: str) -> bool:
    return _NO_FINDING.fullmatch(folded(text)) is not None


def unlisted(cell: str) -> str:
    """`a|b` for PadChest's `['a', 'b']` and Label Studio's `{"choices": ["a", "b"]}`."""
    if cell[:1] + cell[-1:] not in ("[]", "{}") or len(cell) > _LONGEST_LIST:
        return cell
    try:
        listed = ast.literal_eval(cell)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return cell
    if isinstance(listed, dict):
        listed = listed.get("choices")
    if not isinstance(listed, list | set):
        return cell
    return JOINER.join(str(each).strip() for each in listed) or NONE


def without_doubt(name: str) -> str:
    """`a` for `?a` and `a?`."""
    return name.strip(f"{UNSURE} ") or name


def names_in(
    text: str, is_name: IsClass = lambda _: False, separators: str = _SEPARATORS
) -> Iterator[str]:
    """Each name that a text lists, with its question mark if it has one."""
    if not (text := text.strip()):
        return
    if not separators or is_name(text) or is_name(without_doubt(text)):
        yield text
        return
    for piece in text.split(separators[0]):
        yield from names_in(piece, is_name, separators[1:])


def names_among(cells: Iterable[str]) -> Iterator[str]:
    """Each mention of a finding in a sheet that comes with no list of them."""
    split = [unlisted(cell).split(JOINER) for cell in cells]
    pieces = [without_doubt(piece.strip()) for each in split for piece in each]
    alone = set(map(folded, pieces))
    has_bars = any(len(each) > 1 for each in split)
    for piece in pieces:
        names = [without_doubt(name) for name in names_in(piece)]
        # Where bars join findings, a comma is part of a name, unless its pieces are names too.
        if has_bars and not alone.issuperset(map(folded, names)):
            names = [piece]
        yield from (name for name in names if not means_none(name))


def is_joined(cell: str, is_class: IsClass) -> bool:
    """Whether a cell lists several names, where one class is expected.

    A comma with a space does not tell, since `Carcinoma, NOS` is one class.
    """
    names = list(names_in(unlisted(cell)))
    if len(names) < 2:
        return False
    return bool(_PLAINLY_JOINED.search(unlisted(cell))) or all(map(is_class, names))
