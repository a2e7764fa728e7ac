"""What a site holds, and what is wrong with it."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.scan import scan
from frugalfed.client.store import files, images, labels, requests, sheets
from frugalfed.core.errors import choices

EXAMPLES = 3


@dataclass(frozen=True)
class Check:
    images: int
    labelled: int
    per_class: dict[str, int]
    requested: int
    problems: dict[str, list[str]]  # by kind

    @property
    def all_problems(self) -> list[str]:
        return [problem for kind in self.problems.values() for problem in kind]


def check(site: SiteFolder) -> Check:
    scan(site)
    config = site.config
    with site.reading() as db:
        paths, standing = files.paths_by_image(db), labels.standing(db)
        known = sorted(images.known(db), key=lambda each: each.last_path)
        per_class = dict.fromkeys(config.classes, 0)
        gone, unknown = [], defaultdict(list)
        for image, path, *_ in known:
            if (label := standing.get(image)) is None:
                continue
            if image not in paths:
                gone.append(
                    f"{path}, labelled {label}, has gone or changed. Its label waits for it."
                )
            elif name := config.class_named(label):
                per_class[name] += 1
            else:
                unknown[label].append(path)
        problems = {
            "Unreadable files": [
                f"{path} cannot be read: {error}." for path, error in files.errors(db).items()
            ],
            "Duplicates": list(_duplicates(known, paths)),
            "Sheet rows": sheets.bad_rows(db),
            "Labels whose image has gone": gone,
            "Class names": [
                *(
                    f"The label {label} ({_some(where)}) is no class. Make it an alias in "
                    f"site.yaml. {choices(label, config.classes)}"
                    for label, where in unknown.items()
                ),
                *_folder_problems(config, paths),
            ],
            "Disagreements": list(disputes(db).values()),
            "Classes with no label": [
                f"The class {name} has no label at this site."
                for name, count in per_class.items()
                if not count
            ],
            "Missing groups": list(_missing_groups(known, config, paths)),
        }
        found = {kind: each for kind, each in problems.items() if each}
        return Check(
            len(paths), sum(per_class.values()), per_class, len(requests.open_requests(db)), found
        )


def disputes(db: sqlite3.Connection) -> dict[str, str]:
    return {
        image: f"Annotators disagree on {path}: {dispute}. The latest, {label}, stands; "
        "decide with `site import --settle`."
        for image, (path, dispute, label) in labels.disputes(db).items()
    }


def _some(paths: list[str]) -> str:
    more = f" and {len(paths) - EXAMPLES} more" if len(paths) > EXAMPLES else ""
    return ", ".join(paths[:EXAMPLES]) + more


def _duplicates(known: list[images.Known], paths: dict[str, list[str]]) -> Iterator[str]:
    alike = defaultdict(list)
    for each in known:
        if each.present:
            alike[each.look].append(each.id)
    for same in alike.values():
        if len(names := [path for image in same for path in paths[image]]) > 1:
            counted = "They count as one" if len(same) == 1 else "Keep one"
            yield f"{', '.join(names)} are duplicates. {counted}."


def _folder_problems(config: SiteConfig, paths: dict[str, list[str]]) -> Iterator[str]:
    for copies in paths.values():
        if len(classes := {name for path in copies for name in config.classes_in(path)}) > 1:
            yield (
                f"{', '.join(copies)}: one image is in the folders of "
                f"{' and '.join(sorted(classes))}. "
                "Leave it in one."
            )
    tops = {path.split("/")[0] for copies in paths.values() for path in copies if "/" in path}
    others = sorted(top for top in tops if not config.classes_in(f"{top}/"))
    if len(others) < len(tops):
        for name in others:
            yield (
                f"The folder {name} is no class, unlike those beside it, so it gives no labels. "
                f"{choices(name, config.classes)}"
            )


def _missing_groups(
    known: list[images.Known], config: SiteConfig, paths: dict[str, list[str]]
) -> Iterator[str]:
    missing = [each.last_path for each in known if each.present and each.group is None]
    if config.groups is not None or len(missing) < len(paths):
        for path in missing:
            yield f"{path} has no group, so it counts as a patient of its own. Give it one."
