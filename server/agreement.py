"""What a run's sites must have in common: the classes, the kind of label, and the parts."""

from collections.abc import Mapping
from typing import NamedTuple

from frugalfed.core.errors import InputError
from frugalfed.data.cases import Form


class Agreement(NamedTuple):
    classes: tuple[str, ...]
    form: Form


def agreed(sites: Mapping[str, Agreement]) -> Agreement:
    """The classes are in the order of the first site by name, and are matched by name.

    A site that names no parts can join those that do. Its cases then count as a whole.
    """
    (first, (classes, form)), *others = sorted(sites.items())
    for site, own in others:
        if differing := set(own.classes) ^ set(classes):
            raise InputError(
                f"{first} and {site} have different classes: only one has "
                f"{', '.join(sorted(differing))}. Give every site the same list, in any order."
            )
        if own.form.findings != form.findings:
            raise InputError(
                f"Of {first} and {site}, one has findings and the other one class per case. "
                "Make both with `site init --findings`, or both with `--classes`."
            )
    is_one_rule = all(own.form.cases == form.cases for _, own in others)
    cases = form.cases if is_one_rule else None
    return Agreement(classes, Form(findings=form.findings, parts=_parts(sites), cases=cases))


def _parts(sites: Mapping[str, Agreement]) -> tuple[str, ...]:
    named = {site: sorted(own.form.parts) for site, own in sorted(sites.items()) if own.form.parts}
    first, parts = next(iter(named.items()), ("", []))
    for site, own in named.items():
        if own != parts:
            raise InputError(
                f"{first} has the parts {', '.join(parts)}, and {site} has {', '.join(own)}. "
                "Name them alike, by a sheet's column `part` and `parts` in site.yaml."
            )
    return tuple(parts)
