"""Names as people and spreadsheets write them."""

import re
import unicodedata
from decimal import Decimal

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))
_SIGNED = re.compile(r"'?([+\-\u2212\u2013]?) ?([0-9.,][0-9.,' \u2019]*)(?:e([+-]?[0-9]{1,2}))?")
_GROUPED = re.compile(
    r"([1-9][0-9]{0,2}([.,' \u2019])[0-9]{3}(?:\2[0-9]{3})*)(?:(?!\2)[.,]([0-9]+))?"
)
_PLAIN = re.compile(r"(?=.?[0-9])([0-9]*)(?:[.,]([0-9]+))?")


def folded(text: str) -> str:
    """The form in which names are compared: case, spacing and Unicode spelling set aside."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_INVISIBLE)
    return " ".join(text.casefold().split())


def numbers(text: str) -> list[str]:
    """Each number that folded text may be, in one spelling: `1,500` is 1.5 or 1500.

    `4.10001e+11` is none, since a spreadsheet has dropped some of its digits.
    """
    if text.isascii() and text.isdigit():
        return [text.lstrip("0") or "0"]
    if negative := re.fullmatch(r"\((.+)\)|(.+)-", text):  # as in accounts
        text = f"-{negative[1] or negative[2]}"
    if not (match := _SIGNED.fullmatch(text)):
        return []
    sign, digits, exponent = match[1] not in ("", "+"), match[2], int(match[3] or 0)
    readings = []
    if plain := _PLAIN.fullmatch(digits):
        readings.append((plain[1], plain[2] or ""))
    if match[3] is None and (grouped := _GROUPED.fullmatch(digits)):
        readings.append((grouped[1].replace(grouped[2], ""), grouped[3] or ""))
    found = []
    for whole, fraction in readings:
        if exponent <= len(fraction):
            number = f"{Decimal(f'0{whole}.{fraction}0e{exponent}'):f}".rstrip("0").rstrip(".")
            found.append(f"-{number}" if sign and number != "0" else number)
    return found


def as_number(text: str) -> str | None:
    """`7` for `007`, `+7`, `7.0` and `7,0`: what is left of an id once a spreadsheet has had it."""
    # Sites store their groups in this form, so it is narrower than `numbers`, and must stay so.
    found = numbers(text) if re.fullmatch(r"[+\-\u2212]?[0-9]+([.,]0+)?", text) else []
    return found[0] if len(found) == 1 else None
