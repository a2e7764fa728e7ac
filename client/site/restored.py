"""Notices that a site has lost its record of a run, as when an older backup is restored."""

from pathlib import Path

from frugalfed.client.site import pinned
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import images, labels
from frugalfed.client.store.images import TRAIN
from frugalfed.core.errors import Refusal
from frugalfed.core.files import write_bytes
from frugalfed.targets.labels import is_labelled

# Files in a run's state folder, which hold the cycle that the site has no true record of.
NOTICED, ACCEPTED = "restored", "restored-accepted"

ADVICE = (
    "If there is a newer copy of labels.sqlite and state/, put it back. Otherwise import the "
    "groups and labels that were given since, and run `frugalfed site check SITE "
    "--accept-restored` at the site."
)


def refuse_if_restored(site: SiteFolder, run: str, cycle: int) -> None:
    """`cycle` is the last that the server knows this site to have pinned."""
    file = pinned.file_of(site.path, run, cycle)
    accepted = file.with_name(ACCEPTED)
    if _agrees(site, file) or (accepted.exists() and accepted.read_text() == str(cycle)):
        file.with_name(NOTICED).unlink(missing_ok=True)
        return
    write_bytes(file.with_name(NOTICED), str(cycle).encode())
    raise Refusal(
        f"The records of {site.config.name} are not those that cycle {cycle} of this run used, as "
        "when an older backup has been restored. Labels may be lost, and trained images could be "
        f"held out. {ADVICE} Then resume."
    )


def _agrees(site: SiteFolder, file: Path) -> bool:
    if not file.exists():
        return False
    taken = pinned.read(file)
    with site.reading() as db:
        side_of = images.sides(db)
        answered = labels.ever_answered(db)
    rows = zip(pinned.ids_of(taken), taken["held_out"], is_labelled(taken["labels"]), strict=True)
    return all(
        (side_of.get(image) is not None if held_out else side_of.get(image) == TRAIN)
        and (not labelled or image in answered)
        for image, held_out, labelled in rows
    )


def noticed(site: SiteFolder) -> list[Path]:
    return sorted(site.path.glob(f"state/*/{NOTICED}"))


def accept(site: SiteFolder) -> int:
    """Let the runs that have noticed go on. What they are known to have trained on stays so."""
    for marker in (markers := noticed(site)):
        for file in pinned.files(site, marker.parent.name):
            taken = pinned.read(file)
            sides = zip(pinned.ids_of(taken), taken["held_out"], strict=True)
            trained = [image for image, held_out in sides if not held_out]
            with site.writing() as db:
                trained += [images.case_of(db, image) for image in trained]
                images.set_sides(db, dict.fromkeys(trained, TRAIN))
        marker.replace(marker.with_name(ACCEPTED))
    return len(markers)
