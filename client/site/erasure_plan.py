"""An erasure across a site folder and the other folders of its node. Planning erases nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from frugalfed.client.site import forget, projects
from frugalfed.client.site.exclusions import Exclusions
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.forget import Marks, Selection
from frugalfed.core.errors import InputError


@dataclass(frozen=True)
class ErasurePlan:
    """A folder that has nothing to erase takes part too, so that it keeps the same out."""

    selections: Mapping[SiteFolder, Selection]
    missing: list[Path]  # folders of the node that are no longer there

    @classmethod
    def of_patient(cls, site: SiteFolder, name: str, issuer: str | None) -> Self:
        folders = [site, *_others(site)]
        plan = cls._of(site, {each: forget.select_group(each, name, issuer) for each in folders})
        groups = plan.selections[site].marks.groups
        exclusions = map(Exclusions.read, folders)
        if plan.found or any(each.has("group", group) for each in exclusions for group in groups):
            return plan
        raise InputError(
            f"{site.config.name} has no patient {name}. Give the id as it stands in the DICOM "
            "files, the sheet or the path, or name one image with --image."
        )

    @classmethod
    def of_selection(cls, site: SiteFolder, selection: Selection | None) -> Self:
        """In another folder a path or a name may mean another case, so only pictures count."""
        if selection is None:
            return cls({}, [])
        return cls._of(site, {site: selection} | dict.fromkeys(_others(site)))

    @classmethod
    def _of(cls, site: SiteFolder, named: Mapping[SiteFolder, Selection | None]) -> Self:
        marks = Marks()
        for selection in filter(None, named.values()):
            marks |= selection.marks
        selections = {each: forget.widened(each, own, marks) for each, own in named.items()}
        missing = [path for path in projects.others(site.path) if not projects.is_there(path)]
        return cls(selections, missing)

    @property
    def found(self) -> dict[SiteFolder, Selection]:
        return {site: own for site, own in self.selections.items() if not own.is_empty}

    def carry_out(self) -> None:
        """The named folder comes last, so that the same command finishes what was cut short."""
        for site, selection in reversed(list(self.selections.items())):
            forget.forget(site, selection)


def _others(site: SiteFolder) -> list[SiteFolder]:
    return [SiteFolder(path) for path in projects.others(site.path) if projects.is_there(path)]
