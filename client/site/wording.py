"""Pieces of the messages about a site."""

from collections.abc import Iterable, Sequence

from frugalfed.client.store.images import Known

EXAMPLES = 3


def some(names: Sequence[str]) -> str:
    more = f" and {len(names) - EXAMPLES} more" if len(names) > EXAMPLES else ""
    return ", ".join(names[:EXAMPLES]) + more


def noun(cases: Iterable[Known]) -> str:
    """What to call one of them."""
    return "case" if any(each.case_name is not None for each in cases) else "image"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
