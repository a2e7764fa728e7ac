"""What an erasure cannot reach. It is asked before the erasure, after which nothing tells."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from frugalfed.client.site import patients, pinned
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.forget import Selection
from frugalfed.client.store import images, labels, pins, sheets

LARGEST_SEARCHED = 2**26  # bytes


@dataclass(frozen=True)
class Traces:
    labels: int  # that go with it
    runs: list[pins.Use]
    open_runs: list[str]
    models: list[Path]
    older_models: list[Path]  # from before runs were recorded
    exported: int
    linked: list[str]  # cases that may be the same patient's, under another id
    files: list[Path]  # of the owner's own, in the site folder


def traces(site: SiteFolder, selection: Selection) -> Traces:
    cases = {each.id for each in selection.images}
    ids = selection.marks.ids
    with site.reading() as db:
        known = images.known(db)
        standing = labels.standing(db)
        uses = pins.uses(db, ids)
        recorded = pins.runs(db)
        exported = {image for each in sheets.named(db, exported=True).values() for image in each}
    holding = {path.parent.name for path in pinned.files(site) if ids & pinned.ids_in(path)}
    used = {use.run for use in uses} | holding
    models = sorted(site.models.glob("*.safetensors"))
    patient_of = patients.patients(known, site.config)
    theirs = {patient_of.get(image) for image in cases} if selection.marks.groups else set()
    return Traces(
        labels=sum(bool(standing.get(image)) for image in cases),
        runs=uses,
        open_runs=sorted(holding),
        models=[path for path in models if _is_of(path, used)],
        older_models=[path for path in models if not _is_of(path, recorded | used)],
        exported=len(ids & exported),
        linked=[e.name for e in known if patient_of[e.id] in theirs and e.id not in cases],
        files=list(_own_files(site, selection)),
    )


def _is_of(model: Path, runs: Collection[str]) -> bool:
    return any(run[:8] in model.name for run in runs)


def _own_files(site: SiteFolder, selection: Selection) -> Iterator[Path]:
    """Exports, sheets and settings in the site folder that name any of the cases."""
    names = {each.id for each in selection.images} | {Path(path).name for path in selection.paths}
    pattern = re.compile(b"|".join(rb"(?<!\w)" + re.escape(name.encode()) for name in names))
    ours = (site.images, site.cache, site.models, site.path / "state")
    for top in site.path.iterdir():
        if top not in ours and top.suffix != ".sqlite":
            for path in [top] if top.is_file() else top.rglob("*"):
                searched = path.is_file() and path.stat().st_size < LARGEST_SEARCHED
                if searched and pattern.search(f"{path.name}\n".encode() + path.read_bytes()):
                    yield path
