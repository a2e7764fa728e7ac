"""Which images are one patient's."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from frugalfed.client.site.config import SiteConfig
from frugalfed.client.store.images import Known
from frugalfed.data.text import as_number, folded

_PLACEHOLDER = re.compile(
    r"\W*(|n\W?a|n\W?d|nan|nil|none|null|unk|unknown|missing|tbd|undefined|unspecified|no id"
    r"|not (available|applicable|known|given|recorded)|anon|anonymous|anonymi[sz]ed|removed)\W*"
    r"|#(ref|value|name|num|div/0)[!?]"
)
_ROUNDED = re.compile(r"[0-9]([.,][0-9]+e\+?|e\+)[0-9]+")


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


def groups_of(image: Known, config: SiteConfig) -> list[str]:
    """A sheet overrules the path. DICOM's patient counts beside either, and comes first."""
    groups = []
    if config.dicom_patients and image.patient and is_id(image.patient):
        groups.append(with_issuer(image.patient, image.issuer))
    for given in (image.sheet_group, image.path_group):
        if given and is_id(given):
            return [*groups, given]
    return groups


def with_issuer(patient: str, issuer: str | None) -> str:
    return f"{patient}\n{issuer}" if issuer else patient


def shown(group: str) -> str:
    return group.replace("\n", " of ")


def patients(known: Sequence[Known], config: SiteConfig) -> dict[str, str]:
    """Each image with a name for its patient: all that a group or a shared picture joins to it.

    The name is one of the patient's groups, or else a picture's hash.
    """
    own, links = {}, set()
    first_with: dict[str, str] = {}
    for each in known:
        groups = [f"group {group}" for group in groups_of(each, config)]
        name = own[each.id] = groups[0] if groups else f"picture {each.look}"
        for shared in (*groups[1:], *each.pictures):
            if (other := first_with.setdefault(shared, name)) != name:
                links.add((name, other))
    names = set(own.values())
    links |= {
        (name, other) for name, other in first_with.items() if name in names and name != other
    }
    links |= _without_issuer(names)
    if not links:
        return own
    from scipy.cluster.hierarchy import (
        DisjointSet,  # a third of a second that most sites are spared
    )

    joined = DisjointSet(name for link in links for name in link)
    for link in links:
        joined.merge(*link)
    least = {name: first for each in joined.subsets() for first in [min(each)] for name in each}
    return {image: least.get(name, name) for image, name in own.items()}


def _without_issuer(names: set[str]) -> set[tuple[str, str]]:
    """Some devices leave the issuer out. Where only one has issued that id, it is meant."""
    issued = defaultdict(list)
    for name in names:
        if "\n" in name:
            issued[name.partition("\n")[0]].append(name)
    return {(bare, full[0]) for bare, full in issued.items() if bare in names and len(full) == 1}
