"""What people say of a site's cases: a sheet's columns `case` and `part`, and cases' names."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Mapping

from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.regroup import may_join, regroup
from frugalfed.client.site.scan import apply_paths, scan
from frugalfed.client.site.yaml_edit import editing
from frugalfed.client.store import cases, pins
from frugalfed.data.cases import Case
from frugalfed.data.grouping import FILE, Grouping, group_in_order

Cells = tuple[str, str]  # a file's case and its part; either may be empty


def join(site: SiteFolder, db: sqlite3.Connection, cells: Mapping[str, Cells]) -> None:
    """Group the files as a sheet says, by path. The caller holds the site's lock."""
    if not cells:
        return
    cases.set_sheet_cells(db, _completed(db, cells, by_series=site.config.cases != FILE))
    regroup(site, db)
    apply_paths(db, site.config)


def _completed(
    db: sqlite3.Connection, cells: Mapping[str, Cells], by_series: bool
) -> dict[str, Cells]:
    """An empty cell keeps what was said before. One slice's cells hold for all of its series."""
    completed = {}
    of_series = defaultdict(set)
    others = defaultdict(list)
    for file, _ in cases.scanned(db):
        about = file.acquisition
        series = about.series, about.study, about.patient
        in_volume = by_series and about.is_slice and not about.aside
        if file.path in cells:
            name, part = cells[file.path]
            completed[file.path] = name or file.case, part or file.part
            if in_volume:
                of_series[series].add(completed[file.path])
        elif in_volume:
            others[series].append(file.path)
    for series, said in of_series.items():
        if len(said) == 1:
            completed |= dict.fromkeys(others[series], min(said))
    return completed


def named(db: sqlite3.Connection) -> Callable[[str], list[str]]:
    """Gives the ids of the cases that a cell means: by their name, their series or their study."""
    # Only names count here, so each case takes its id as its key.
    listed = [Case(image, case.name, (), uids=case.uids) for image, case in cases.layouts(db)]
    for image, path, about in cases.lone_in_studies(db):
        listed.append(Case(image, path, (), uids=tuple(filter(None, (about.series, about.study)))))
    grouping = Grouping(listed, (), [])
    return lambda cell: [case.key for case in grouping.named(cell)]


def find_parts(site: SiteFolder) -> None:
    """Write the parts that most cases share into `site.yaml`, unless a run may rely on it."""
    config = site.config
    scan(site)
    with site.reading() as db:
        if config.parts or pins.runs(db):
            return
        if not any(may_join(file, config) for file, _ in cases.scanned(db)):
            return
        parts = group_in_order((file for file, _ in cases.scanned(db)), config.cases).parts
    if parts:
        with editing(site.path):
            SiteFolder(site.path).config.model_copy(update={"parts": parts}).rewrite(site.path)


def accept_changes(site: SiteFolder) -> int:
    """Take the cases that `site check` names as changed as they are now. Returns how many."""
    with site.writing() as db:
        count = len(cases.changes(db))
        cases.accept_changes(db)
    return count
