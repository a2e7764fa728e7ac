"""Which images are one patient's."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from frugalfed.data.acquisition import Acquisition
from frugalfed.data.cases import Part
from frugalfed.data.images import Examined, content_id
from frugalfed.data.text import as_number, folded

_PLACEHOLDER = re.compile(
    r"\W*(|n\W?a|n\W?d|nan|nil|none|null|unk|unknown|missing|tbd|undefined|unspecified|no id"
    r"|not (available|applicable|known|given|recorded)|anon|anonymous|anonymi[sz]ed|removed)\W*"
    r"|#(ref|value|name|num|div/0)[!?]"
)
_ROUNDED = re.compile(r"[0-9]([.,][0-9]+e\+?|e\+)[0-9]+")


@dataclass(slots=True)
class Seen:
    """An image, with all that tells whose it is."""

    id: str
    last_path: str
    look: str  # the hash of its thumbnail
    pixels: str | None  # the hash of its stored pixels; "" if blank, None if not recorded
    patient: str | None = None  # DICOM's PatientID
    issuer: str | None = None
    study: str | None = None  # DICOM's StudyInstanceUID
    laterality: str | None = None  # DICOM's
    path_group: str | None = None
    sheet_group: str | None = None

    @classmethod
    def of(cls, image: str, path: str, found: Examined) -> Self:
        pixels = "" if found.blank else found.pixel_id
        tags = (found.patient, found.issuer, found.study, found.laterality)
        return cls(image, path, found.look, pixels, *(folded(tag) or None for tag in tags))

    @classmethod
    def of_header(cls, image: str, path: str, about: Acquisition) -> Self:
        """Of a file that has not been decoded, whose picture is known only by how it is stored."""
        stored = about.stored or image
        tags = (about.patient, about.issuer, about.study, about.laterality)
        return cls(image, path, stored, stored, *(folded(tag) or None for tag in tags))

    @property
    def pictures(self) -> list[str]:
        """What it shares with another file of the same picture. Blank ones tell nothing."""
        return [] if self.pixels == "" else [each for each in (self.look, self.pixels) if each]

    def patient_ids(self, dicom: bool = True) -> list[str]:
        """A sheet overrules the path. DICOM's patient counts beside either, and comes first."""
        found = []
        if dicom and self.patient and is_id(self.patient):
            found.append(with_issuer(self.patient, self.issuer))
        for given in (self.sheet_group, self.path_group):
            if given and is_id(given):
                return [*found, given]
        return found

    def groups(self, dicom: bool = True) -> list[str]:
        """Its patient's ids, and its study if DICOM names no patient."""
        by_study = dicom and self.study and not is_id(self.patient)
        return self.patient_ids(dicom) + ([f"study {self.study}"] if by_study else [])


def volume_picture(part: Part, files: Iterable[Seen]) -> str:
    """The hash of a part of several files. `files` are those, in order, unless it has a `look`."""
    return part.look or content_id(" ".join(each.pixels or each.look for each in files).encode())


def group_name(cell: str) -> str:
    """A sheet's cell as it is stored and compared."""
    return as_number(folded(cell)) or folded(cell)


@lru_cache(maxsize=1024)
def why_no_id(group: str) -> str | None:
    """Why a group's name, as stored, tells no patient from another."""
    if _ROUNDED.fullmatch(group):
        return "a number that a spreadsheet has rounded"
    return "a placeholder" if _PLACEHOLDER.fullmatch(group) else None


def is_id(group: str | None) -> bool:
    return group is not None and why_no_id(group) is None


def with_issuer(patient: str, issuer: str | None) -> str:
    return f"{patient}\n{issuer}" if issuer else patient


def patient_names(images: Sequence[Seen], dicom: bool = True) -> list[str]:
    """A name for each image's patient: all that a group or a shared picture joins to it.

    The name is one of the patient's groups, or else a picture's hash.
    """
    own = []
    links = set()
    first_with: dict[str, str] = {}
    for each in images:
        groups = [f"group {group}" for group in each.groups(dicom)]
        name = groups[0] if groups else f"picture {each.look}"
        own.append(name)
        for shared in (*groups[1:], *each.pictures):
            if (other := first_with.setdefault(shared, name)) != name:
                links.add((name, other))
    names = set(own)
    links |= {
        (name, other) for name, other in first_with.items() if name in names and name != other
    }
    links |= _without_issuer(names)
    if not links:
        return own
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    joined = DisjointSet(name for link in links for name in link)
    for link in links:
        joined.merge(*link)
    least = {name: first for each in joined.subsets() for first in [min(each)] for name in each}
    return [least.get(name, name) for name in own]


def _without_issuer(names: set[str]) -> set[tuple[str, str]]:
    """Some devices leave the issuer out. Where only one has issued that id, it is meant."""
    issued = defaultdict(list)
    for name in names:
        if "\n" in name:
            issued[name.partition("\n")[0]].append(name)
    return {(bare, full[0]) for bare, full in issued.items() if bare in names and len(full) == 1}
