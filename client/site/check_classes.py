"""Labels and folders whose names are no class, or more than one."""

import difflib
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.wording import some
from frugalfed.client.store import labels
from frugalfed.core.errors import choices
from frugalfed.data.text import folded

LIKENESS = 0.8
SHORTEST_NAME = 4  # letters; shorter names resemble too many others


def class_problems(
    config: SiteConfig, paths: Mapping[str, list[str]], standing: Mapping[str, str | None]
) -> Iterator[str]:
    unknown = {label for label in set(standing.values()) if label and not config.label_named(label)}
    for label in sorted(unknown):
        if where := [each[0] for image, each in paths.items() if standing.get(image) == label]:
            yield (
                f"The label {label} ({some(where)}) is no class. Say what became of it with "
                f"`site classes` and --rename, --merge or --split. {choices(label, config.classes)}"
            )
    for copies in () if config.findings else paths.values():
        if len(classes := {name for path in copies for name in config.classes_in(path)}) > 1:
            yield (
                f"{some(copies)}: one image is in the folders of {' and '.join(sorted(classes))}. "
                "Leave it in one. If these are a case's files, and each has a label of its own, "
                "set `cases: file` in site.yaml."
            )
    if config.folder_labels:
        yield from _folders(config, paths)


def unlisted_findings(db: sqlite3.Connection, config: SiteConfig) -> list[str]:
    """A note on the findings that were removed, or renamed by hand."""
    answered = labels.findings_answered(db) if config.findings else ()
    if not (names := sorted(name for name in answered if not config.class_named(name))):
        return []
    return [
        f"Some answers name findings that are not on the list, and are not used: {some(names)}. "
        "`site classes` with --add or --rename brings them back."
    ]


def _folders(config: SiteConfig, paths: Mapping[str, list[str]]) -> Iterator[str]:
    """Those that give no labels, though they stand beside a class's folder or resemble one."""
    holds_classes: set[str] = set()
    others = defaultdict(set)  # name -> the folders that it stands in
    for folder in {path.rpartition("/")[0] for copies in paths.values() for path in copies} - {""}:
        steps = _steps(folder)
        if labelling := {above for above, name in steps if config.gives_labels(name)}:
            holds_classes |= labelling
        else:
            for above, name in steps:
                others[name].add(above)
    resembling: dict[str, str | None] = {}
    spellings = {_letters(each): name for each, name in config.spellings.items()}
    squeezed = {_squeezed(each): name for each, name in config.spellings.items()}
    for name, places in sorted(others.items()):
        near = squeezed.get(_squeezed(name))
        # Once for all of `case001` to `case999`.
        if near is None and (letters := _letters(name)) not in resembling:
            near = resembling[letters] = _nearest(letters, spellings)
        if near is not None:
            yield (
                f"The folder {min(places)}{name} is no class, so it gives no labels. Did you mean "
                f"{near}? Then rename it, or make it an alias in site.yaml."
            )
        elif beside := places & holds_classes:
            yield (
                f"The folder {min(beside)}{name} is no class, unlike those beside it, so it gives "
                f"no labels. {choices(name, config.classes)}"
            )


def _steps(folder: str) -> Iterable[tuple[str, str]]:
    """Each folder on the way, as what is above it and its own name."""
    return [(folder[: name.start()], name[0]) for name in re.finditer("[^/]+", folder)]


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", folded(name)) or name


def _letters(name: str) -> str:
    return re.sub(r"[\W\d_]", "", folded(name))


def _nearest(letters: str, spellings: Mapping[str, str]) -> str | None:
    long_enough = [each for each in spellings if len(each) >= SHORTEST_NAME]
    close = difflib.get_close_matches(letters, long_enough, 1, LIKENESS) or [
        each for each in long_enough if letters.startswith(each)
    ]
    return spellings[close[0]] if close else None
