"""What this machine knows of the images that a model was trained on. No model file holds that."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import images, pins
from frugalfed.core.errors import InputError
from frugalfed.core.settings import Settings
from frugalfed.data.catalogue import Catalogue
from frugalfed.data.dataset import draw
from frugalfed.data.patients import Seen
from frugalfed.nn.blueprint import SavedModel
from frugalfed.results.run_folder import RunFolder

_SITES_MODEL = re.compile(r".*-([0-9a-f]{8})-cycle-\d+\.safetensors")


@dataclass
class Training:
    """`same_ids` says whether equal patient ids, here and in what is scored, mean one person."""

    same_ids: bool = True
    runs: list[str] = field(default_factory=list)  # ids, or their starts
    by_source: dict[Path, list[Seen]] = field(default_factory=dict)  # a site's folder, or a run's

    @classmethod
    def of(cls, path: Path, model: SavedModel, same_ids: bool = True) -> "Training":
        """Trace the model at `path` to its run or its site, and back through `start_from`."""
        training = cls(same_ids)
        training._add(path.resolve(), model.origin.run_id if model.origin else None)
        return training

    def images(self, at_site: Path | None = None) -> list[Seen]:
        """At one of the run's own sites, the other sites' ids are those of other people."""
        is_own = at_site is not None and at_site.resolve() in self.by_source
        found = [each for source in self.by_source.values() for each in source]
        if self.same_ids and not is_own:
            return found
        return [nameless for each in found for nameless in _nameless(each)]

    def _add(self, model: Path, run_id: str | None = None) -> None:
        home = model if model.is_dir() else model.parent
        home = home.parent if home.name == "models" and home != model else home
        if (match := _SITES_MODEL.fullmatch(model.name)) and (home / "site.yaml").is_file():
            self.runs.append(match[1])
            self._add_site(home, match[1])
        elif (run := _find_run(home, run_id)) is None:
            self.runs += [run_id] if run_id else []
        elif run.id not in self.runs:
            self._add_run(run)

    def _add_run(self, run: RunFolder) -> None:
        self.runs.append(run.id)
        if run.settings.superlink is None:
            for site in run.settings.sites:
                self._add_site(Path(site).resolve(), run.id)
        if not run.settings.sites and run.settings.dataset.name == "folder":
            with suppress(InputError):  # the data have gone, so nothing is known
                self.by_source[run.path] = _drawn(run.settings)
        if run.settings.start_from is not None:
            self._add(Path(run.settings.start_from).resolve())

    def _add_site(self, path: Path, run: str) -> None:
        if not (path / "site.yaml").is_file():
            return
        site = SiteFolder(path)
        with site.reading() as db:
            known = images.known(db)
            recorded = any(each.startswith(run) for each in pins.runs(db))
            trained = pins.trained_on(db, run)
        if not recorded:
            trained = {each.id for each in known if each.side == images.TRAIN}
        found = heeded((each for each in known if each.id in trained), site)
        self.by_source.setdefault(path, []).extend(found)


def _find_run(home: Path, run_id: str | None) -> RunFolder | None:
    """A model that names its run, such as one with a threshold, may lie outside of its folder."""
    nearby = [*home.glob("*/config.yaml"), *Path("runs").glob("*/config.yaml")] if run_id else []
    for folder in (home, *(config.parent for config in nearby)):
        with suppress(InputError, OSError):
            run = RunFolder(folder)
            if run_id in (None, run.id):
                return run
    return None


def heeded(known: Iterable[images.Known], site: SiteFolder) -> list[images.Known]:
    """The cases without DICOM's ids, if the site does not trust those."""
    if site.config.dicom_patients:
        return list(known)
    return [
        replace(
            each,
            patient=None,
            study=None,
            links=[replace(link, patient=None, study=None) for link in each.links],
        )
        for each in known
    ]


def _nameless(case: Seen) -> list[Seen]:
    """Only its pictures: its own, and those of its views and volumes."""
    links = case.links if isinstance(case, images.Known) else ()
    return [Seen(each.id, each.last_path, each.look, each.pixels) for each in (case, *links)]


def _drawn(settings: Settings) -> list[Seen]:
    """The images of its own folder that a simulation dealt to its sites."""
    found = Catalogue.of(settings.dataset)
    pool = np.flatnonzero(~found.test)
    groups = None if found.groups is None else found.groups[pool]
    train, _ = draw(len(pool), groups, settings.dataset, settings.seed)
    return [copy for at in pool[train] for copy in found.seen[at]]
