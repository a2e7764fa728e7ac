"""What a site holds, and what is wrong with it."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.scan import paths_by_image, scan
from frugalfed.client.store import requests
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
        paths = paths_by_image(db)
        per_class = dict.fromkeys(config.classes, 0)
        gone, unknown = [], defaultdict(list)
        for image, path, label in db.execute(
            "SELECT id, last_path, label FROM labels JOIN images ON id = image "
            "WHERE label IS NOT NULL ORDER BY last_path"
        ):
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
                f"{path} cannot be read: {error}."
                for path, error in db.execute("SELECT path, error FROM files WHERE error NOT NULL")
            ],
            "Duplicates": list(_duplicates(db, paths)),
            "Sheet rows": [problem for (problem,) in db.execute("SELECT problem FROM bad_rows")],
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
            "Missing groups": list(_missing_groups(db, config, paths)),
        }
        found = {kind: each for kind, each in problems.items() if each}
        return Check(
            len(paths), sum(per_class.values()), per_class, len(requests.open_requests(db)), found
        )


def disputes(db: sqlite3.Connection) -> dict[str, str]:
    rows = db.execute(
        "SELECT id, last_path, dispute, label FROM labels JOIN images ON id = image "
        "WHERE dispute IS NOT NULL"
    )
    return {
        image: f"Annotators disagree on {path}: {dispute}. The latest, {label}, stands; "
        "decide with `site import --settle`."
        for image, path, dispute, label in rows
    }


def _some(paths: list[str]) -> str:
    more = f" and {len(paths) - EXAMPLES} more" if len(paths) > EXAMPLES else ""
    return ", ".join(paths[:EXAMPLES]) + more


def _duplicates(db: sqlite3.Connection, paths: dict[str, list[str]]) -> Iterator[str]:
    alike = defaultdict(list)
    for image, look in db.execute("SELECT id, look FROM images ORDER BY last_path"):
        if image in paths:
            alike[look].append(image)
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
    db: sqlite3.Connection, config: SiteConfig, paths: dict[str, list[str]]
) -> Iterator[str]:
    rows = db.execute("SELECT id FROM images WHERE coalesce(sheet_group, path_group) IS NULL")
    missing = sorted(paths[image][0] for (image,) in rows if image in paths)
    if config.groups is not None or len(missing) < len(paths):
        for path in missing:
            yield f"{path} has no group, so it counts as a patient of its own. Give it one."
