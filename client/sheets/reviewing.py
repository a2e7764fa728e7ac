"""Works out what each row of a sheet means to a site. It changes nothing."""

import sqlite3
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path

from frugalfed.client.sheets.repeats import Repeats
from frugalfed.client.sheets.subjects import Subjects, id_in
from frugalfed.client.sheets.weak import WeakReview
from frugalfed.client.site import readers
from frugalfed.client.site.exclusions import Exclusions
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.scan import Unused
from frugalfed.client.store import answers, batches, images, labels
from frugalfed.client.store.answers import Answer
from frugalfed.client.store.database import now, timestamp
from frugalfed.client.store.weak_labels import WeakLabel
from frugalfed.data.naming import BadRow
from frugalfed.data.patients import group_name, is_id
from frugalfed.data.sheet import Row
from frugalfed.targets.labels import JOINER, Findings

_NAME_THE_READER = (
    "Rows that repeat an earlier answer count as a second reading only if they name their reader. "
    "If they are one, import them again with --by NAME."
)
_NO_CONFIDENCES = "The sheet gives no confidences. If it has some, give --confidence-column."
_UNUSED_CONFIDENCES = (
    "The sheet's confidences are not kept. Labels from reports or models want --weak, which does."
)


@dataclass(frozen=True)
class Options:
    by: str | None = None
    settle: bool = False
    skip_bad_rows: bool = False
    dry_run: bool = False
    with_images: bool = False  # the sheet is that of `site init`
    weak: bool = False


@dataclass
class Outcome:
    answers: list[Answer] = field(default_factory=list)  # those that are new
    weak: dict[str, WeakLabel] = field(default_factory=dict)  # likewise, by image
    seen: int = 0
    blank: int = 0
    groups: dict[str, str] = field(default_factory=dict)
    no_ids: dict[str, list[str]] = field(default_factory=dict)  # group -> the rows' images
    groups_in_name_only: dict[str, str] = field(default_factory=dict)  # image -> such a group
    left_out: int = 0  # rows about files that are in no case
    forgotten: int = 0  # rows about what was erased
    to_forget: set[str] = field(default_factory=set)  # files of a forgotten patient
    named: set[tuple[str, str]] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    bad_rows: list[str] = field(default_factory=list)
    changes: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)  # by name
    noun: str = "image"  # for one of the site's cases
    still_open: int = 0  # requests
    scanned: Unused | None = None  # by the import


def review(
    site: SiteFolder, db: sqlite3.Connection, path: Path, rows: list[Row], options: Options
) -> Outcome:
    """What importing would do. `rows` name files, as `joining` leaves them."""
    reviewer = _Reviewer(site, db, path.name, options, rows)
    reviewer.outcome.notes += {row.note for row in rows if row.note}
    if any(row.of_patient for row in rows):
        reviewer.outcome.notes.append(
            f"{path} names no images, so each row labels all of its case's, study's or patient's, "
            "or of that side."
        )
    for row in rows:
        try:
            reviewer.take(row)
        except BadRow as problem:
            reviewer.outcome.bad_rows.append(f"{row.place}: {str(problem).rstrip('.')}.")
    return reviewer.finish()


class _Reviewer:
    def __init__(
        self,
        site: SiteFolder,
        db: sqlite3.Connection,
        source: str,
        options: Options,
        rows: list[Row],
    ) -> None:
        self._config, self._db, self._source, self._options = site.config, db, source, options
        self._who, self._now = options.by or answers.this_user(), now()
        self._subjects = Subjects(site, db, options.settle)
        self._label_in = cache(site.config.label_in)
        self._repeats = Repeats(db, site.config, rows, source)
        self._weak = WeakReview(db, rows) if options.weak else None
        self._given: dict[tuple[str, str, str], tuple[str | None, Row]] = {}
        self._torn: set[str] = set()  # cases whose rows come to no one label
        self._exclusions = Exclusions.read(site)
        self._exclusions.allow(images.known(db) if self._exclusions.hashes else ())
        is_first = not (options.by or labels.any_beyond_folders(db))
        self._came_with_images = not options.settle and (options.with_images or is_first)
        self._read_again = readers.to_read_again(db, site.config)
        self.outcome = Outcome()
        if options.weak != any(row.confidence for row in rows):
            self.outcome.notes.append(_NO_CONFIDENCES if options.weak else _UNUSED_CONFIDENCES)

    def finish(self) -> Outcome:
        outcome = self.outcome
        outcome.notes += self._subjects.notes
        kept = (answer for answer in outcome.answers if answer.image not in self._torn)
        outcome.answers = sorted(kept, key=lambda answer: answer.at)  # as Label Studio timed them
        outcome.weak = {i: weak for i, weak in outcome.weak.items() if i not in self._torn}
        return outcome

    def take(self, row: Row) -> None:
        if self._exclusions.hashes and self._is_forgotten(row):
            self.outcome.forgotten += 1
            return
        if row.problem is not None:
            raise BadRow(row.problem)
        answered = bool(row.label) or row.skipped
        if not (answered or row.group or (row.case and not row.id)):
            self.outcome.blank += 1
            return
        if self._subjects.is_left_out(row):
            self.outcome.left_out += 1
            return
        label = self._label_of(row)
        image, path = self._subjects.of(row, lambda image: self._repeats.of(row, image, label))
        if (group := group_name(row.group)) and not is_id(group):
            self.outcome.no_ids.setdefault(group, []).append(row.image or row.id)
            self.outcome.groups_in_name_only[image], group = group, ""
        if group and self.outcome.groups.get(image, group) != group:
            raise BadRow(f"an earlier row puts {row.image} in another group. Correct one")
        if answered and self._weak:
            self._weak_label(self._weak, row, image, label)
        elif answered:
            self._answer(row, image, label)
        else:
            self.outcome.blank += 1
        if group:
            self.outcome.groups[image] = group
        if path is not None:
            self.outcome.named.add((path, image))

    def _label_of(self, row: Row) -> str | None:
        try:
            return self._label_in(row.label) if row.label else None
        except BadRow:
            if self._config.findings:  # its case's other rows would make this finding absent
                paths = self._subjects.names.find(row.image)
                self._torn.update(filter(None, map(self._subjects.current.get, paths)))
            raise

    def _is_forgotten(self, row: Row) -> bool:
        """Such a row must not be stored, not even as a bad one."""
        excluded = self._exclusions
        key = id_in(row)
        paths = self._subjects.names.find(row.image)
        if excluded.has("group", group_name(row.group)):
            if len(paths) == 1 and self._subjects.current.get(paths[0]):
                self.outcome.to_forget.add(paths[0])
            return True
        names = () if paths or key else filter(None, (row.image, row.case, row.study))
        return excluded.has("image", key) or any(excluded.has("name", name) for name in names)

    def _asked(self, row: Row) -> tuple[str, ...] | None:
        asked = tuple(row.asked.split(JOINER))
        return asked if row.asked and asked != self._config.classes else None

    def _is_repeat(self, row: Row, image: str, label: str | None, who: str) -> bool:
        """Whether the sheet has said so already. It must not have said otherwise."""
        earlier, first = self._given.setdefault((image, who, row.annotation), (label, row))
        if earlier == label:
            # A case's further files are no news, and no repeat either.
            self.outcome.seen += first is not row and first.image == row.image
            return first is not row
        where = first.place.rpartition(", ")[2]
        if first.image == row.image:
            raise BadRow(f"it labels {row.image or row.id} differently from {where}. Correct one")
        self._torn.add(image)
        raise BadRow(
            f"it labels {row.image or row.id} differently from {where}, though {first.image} is "
            "the same image, or of the same case. Correct one. To label each file or slice by "
            "itself, give `site init` --cases file, or set `cases: file` in site.yaml"
        )

    def _weak_label(self, review: WeakReview, row: Row, image: str, label: str | None) -> None:
        weak = WeakLabel(label, review.confidences.of(row), self._asked(row))
        if self._is_repeat(row, image, label, who=""):
            return
        if review.is_news(image, weak):
            self.outcome.weak[image] = weak
        else:
            self.outcome.seen += 1

    def _answer(self, row: Row, image: str, label: str | None) -> None:
        who, at, key = row.who or self._who, self._now, None
        if row.annotation:
            who = f"Label Studio user {row.who}".strip()
            given_at = _time(row.at)
            key, at = f"{row.annotation} {given_at}", min(given_at or at, at)
        if self._is_repeat(row, image, label, who):
            return
        history = self._repeats.of(row, image, label)
        if key is not None:
            # An old export must not undo what was corrected in Label Studio since.
            versions = (old.key or "" for old in labels.given(self._db, image) if old.who == who)
            newer = any(e.startswith(f"{row.annotation} ") and e > key for e in versions)
            seen = (newer and given_at is not None) or any(old.key == key for old in history)
        else:
            named = row.who or self._options.by
            # After its class was split an image is asked for again, and may get the same answer.
            seen = any(
                (not named or old.who == who)
                and (not old.set_aside or (old.source == self._source and not row.id))
                for old in history
            )
        if seen and not self._options.settle:
            self.outcome.seen += 1
            self._note_if_overruled(row, image, label)
            if image in self._read_again and not (row.who or self._options.by or row.annotation):
                self.outcome.notes.append(_NAME_THE_READER)
        else:
            settle = self._options.settle
            if not (settle or self._options.by or row.who or row.annotation or row.id):
                self._protect_answer(image)
            when = self._now if settle else at
            read = row.who or row.annotation or row.id or batches.latest_with(self._db, image)
            initial = self._came_with_images and not read
            self.outcome.answers.append(
                Answer(
                    image,
                    label,
                    who,
                    self._source,
                    when,
                    settle,
                    key,
                    initial=initial,
                    asked=self._asked(row),
                )
            )

    def _protect_answer(self, image: str) -> None:
        """A sheet with no reader goes by the login name, but may hold anybody's labels."""
        answer = labels.requested_from(self._db, image, self._who)
        if answer is not None and answer[1] != self._source:
            raise BadRow(
                f"it would replace {answer[0]}, which {self._who} answered to a request. Say whose "
                "labels these are with --by NAME, or delete the row"
            )

    def _note_if_overruled(self, row: Row, image: str, label: str | None) -> None:
        standing = labels.label_of(self._db, image)
        if (
            label
            and standing is None
            and any(e.set_aside for e in self._repeats.of(row, image, label))
        ):
            self.outcome.notes.append(
                f"{row.place}: {label} was imported before that class was split. If it still "
                "holds, add --settle."
            )
        if label and standing and self._differ(label, standing):
            self.outcome.notes.append(
                f"{row.place}: {label} was imported before, and {standing} has replaced it. "
                "To go back to it, add --settle."
            )

    def _differ(self, label: str, standing: str) -> bool:
        if not self._config.findings:
            return self._config.class_named(standing) != label
        given, stands = Findings.from_text(label), Findings.from_text(standing)
        return bool((given.present ^ stands.present) - given.unsure)


def _time(text: str) -> str | None:
    try:
        return timestamp(datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        return None
