"""What a site holds, and what is wrong with it."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from frugalfed.client.site import identity, missing, readers, restored
from frugalfed.client.site.check_cases import case_notes, case_problems
from frugalfed.client.site.check_classes import class_problems, unlisted_findings
from frugalfed.client.site.check_patients import patient_findings
from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.scan import Unused, name_of, scan
from frugalfed.client.site.wording import noun, some
from frugalfed.client.store import files, images, labels, requests, sheets, weak_labels
from frugalfed.client.store.images import Known
from frugalfed.data import image_files
from frugalfed.targets.labels import Findings

NO_LABEL_YET = "Classes with no label"  # a kind of problem that every new site has
_NOT_PRIVATE = "Other users can open the site folder. Have its owner run `chmod 700` on it."


@dataclass(frozen=True)
class Check:
    images: int  # the files that are in a case; copies count once
    cases: int
    labelled: int  # this and the other counts are of cases
    weak: int
    per_class: dict[str, int]
    requested: int
    problems: dict[str, list[str]]  # by kind
    cannot_tell: int
    passed_over: dict[str, str]  # each file that is not used, with the reason
    notes: list[str]  # worth knowing, with nothing to mend
    to_read_again: int
    outvoted: list[str]  # disagreements that a majority or a ruling has decided

    @property
    def all_problems(self) -> list[str]:
        return [problem for kind in self.problems.values() for problem in kind]


def check(site: SiteFolder, scanned: Unused | None = None) -> Check:
    """`scanned` is what a scan has just given, and saves another."""
    unused, config = scanned or scan(site), site.config
    with site.reading() as db:
        paths, standing = files.paths_by_image(db), labels.standing(db)
        known = sorted(images.known(db), key=lambda each: each.last_path)
        errors = files.errors(db)
        disputed = disputes(db)
        ties = labels.ties(db)
        earlier = labels.earlier(db)
        agreement = list(readers.agreement(db, config))
        to_read_again = len(readers.to_read_again(db, config))
        bad_rows, doubts = sheets.bad_rows(db), sheets.doubts(db)
        requested = len(requests.open_requests(db))
        image_count = files.count_images(db)
        weak = len(weak_labels.standing(db).keys() & paths.keys())
        of_cases = list(case_problems(db, standing))
        notes = [*case_notes(db, config), *unlisted_findings(db, config)]
        duplicates = list(_duplicates(db, known))
        left_out = files.left_out(db)
    given = Counter(label for image, label in standing.items() if image in paths)
    labelled = 0
    per_class = dict.fromkeys(config.classes, 0)
    for stored, count in given.items():
        if label := stored and config.label_named(stored):
            labelled += count
            for name in Findings.from_text(label).present if config.findings else [label]:
                per_class[name] += count
    passed_over = {name_of(each.path, site): each.reason for each in unused.passed_over}
    passed_over |= dict.fromkeys(unused.kept_out, "it was erased with `site forget`")
    passed_over |= left_out
    masks = {path for path, reason in passed_over.items() if reason == image_files.MASK}
    of_patients = patient_findings(known, config)
    problems = {
        "Vanished images": _vanished(known),
        "Restored from a backup": [
            f"The run {marker.parent.name[:8]} has used records that are no longer here. "
            + restored.ADVICE
            for marker in restored.noticed(site)
        ],
        "The site folder": [] if site.is_private else [_NOT_PRIVATE],
        "Unreadable files": [f"{path} cannot be read: {error}." for path, error in errors.items()],
        "Files passed over": image_files.summary(unused.passed_over, site.images),
        "Duplicates": duplicates,
        "Cases": of_cases,
        "Sheet rows": bad_rows,
        "Labels whose image has gone": list(_labels_left(known, standing, masks)),
        "Class names": list(class_problems(config, paths, standing)),
        "Disagreements": [text for image, text in disputed.items() if image in ties],
        "Labels that have changed": list(_changed_labels(known, earlier, standing, config)),
        NO_LABEL_YET: [
            f"The class {name} has no label at this site."
            for name, count in per_class.items()
            if not count
        ],
        "Patients": [*doubts, *of_patients.problems],
    }
    return Check(
        image_count,
        len(paths),
        labelled,
        weak,
        per_class,
        requested,
        {kind: each for kind, each in problems.items() if each},
        cannot_tell=given[None] - sum(standing[image] is None for image in ties),
        passed_over=passed_over,
        notes=[*notes, *of_patients.notes, *map(str, agreement)],
        to_read_again=to_read_again,
        outvoted=[text for image, text in disputed.items() if image not in ties],
    )


def disputes(db: sqlite3.Connection) -> dict[str, str]:
    return {
        image: f"Readers disagree on {each.path}: {each.views}. {each.outcome}"
        for image, each in labels.disputes(db).items()
    }


def _changed_labels(
    known: Sequence[Known],
    earlier: Mapping[str, str | None],
    standing: Mapping[str, str | None],
    config: SiteConfig,
) -> Iterator[str]:
    """Where the readers' majority gives another label than the latest answer did."""
    for each in known:
        if each.present and each.id in earlier and each.id in standing:
            both = earlier[each.id], standing[each.id]
            old, new = (label and (config.label_named(label) or label) for label in both)
            if old != new:
                yield (
                    f"{each.last_path} had {old or 'no label'} while the latest answer won, and "
                    f"has {new or 'no label'} by its readers. `site import --settle` decides."
                )


def _vanished(known: Sequence[Known]) -> list[str]:
    if not (gone := [each.name for each in missing.vanished(known)]):
        return []
    return [
        f"{len(gone)} {noun(known)}s have vanished ({some(gone)}), so runs stop. Mount their disk "
        "or share, or go on without them: `site check --accept-missing`."
    ]


def _duplicates(db: sqlite3.Connection, known: Sequence[Known]) -> Iterator[str]:
    copies = files.copies(db)
    alike = defaultdict(list)
    for each in known:
        if each.present:
            alike[each.look if each.case_name is None else each.pixels].append(each)
    for same in alike.values():
        if len(names := [name for each in same for name in copies.get(each.id, [each.name])]) > 1:
            counted = "They count as one" if len(same) == 1 else "Keep one"
            yield f"{', '.join(names)} are duplicates. {counted}."


def _labels_left(
    known: Sequence[Known], standing: Mapping[str, str | None], masks: set[str]
) -> Iterator[str]:
    left = [e for e in known if not e.present and standing.get(e.id) and e.last_path not in masks]
    if not left:
        return
    by_id, to_carry = {each.id: each for each in known}, identity.labels_to_carry(known, standing)
    present = [each for each in known if each.present]
    followed_by = {
        old.id: new.id for new in present for old in identity.earlier_versions(new, by_id)
    }
    labelled_pictures = {key for e in present if standing.get(e.id) for key in e.pictures}
    for each in left:
        start = f"{each.name}, labelled {standing[each.id]}, has gone"
        if followed_by.get(each.id) in to_carry:
            yield (
                f"{start}, and another picture has its path. If that shows the same, "
                "`site check --carry-over` gives it the label."
            )
        elif each.id not in followed_by and labelled_pictures.isdisjoint(each.pictures):
            yield f"{start}. Its label waits for it."
