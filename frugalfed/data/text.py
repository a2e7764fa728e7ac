"""Names as people and spreadsheets write them."""

import re
import unicodedata

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))


def folded(text: str) -> str:
    """The form in which names are compared: case, spacing and Unicode spelling set aside."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_INVISIBLE)
    return " ".join(text.casefold().split())


def as_number(text: str) -> str | None:
    """`7` for `007`, `7.0` and `7,0`: what is left of an id once a spreadsheet has had it."""
    match = re.fullmatch(r"0*([0-9]+)(?:[.,]0+)?", text)
    return match[1] if match else None
