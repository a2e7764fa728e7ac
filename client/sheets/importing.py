"""Brings labels and groups from a file into a site, all or nothing."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from frugalfed.client.sheets import joining, label_studio
from frugalfed.client.sheets.reviewing import Options, Outcome, review
from frugalfed.client.site import forget
from frugalfed.client.site.check import disputes
from frugalfed.client.site.check_patients import no_id_problem
from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.scan import scan
from frugalfed.client.site.wording import counted, noun
from frugalfed.client.store import answers, files, images, labels, requests, sheets, weak_labels
from frugalfed.core.errors import InputError, first_problems
from frugalfed.data import sheet
from frugalfed.data.finding_names import USE_FINDINGS
from frugalfed.data.naming import BadRow, Naming
from frugalfed.data.patients import is_id
from frugalfed.data.sheet import Row
from frugalfed.data.sheet_layout import Reading


def read_rows(
    path: Path, columns: Mapping[str, str], naming: Naming, skip_other_findings: bool = False
) -> list[Row]:
    rows = sheet.read(path, columns, naming, _text_rows, skip_other_findings)
    return [label_studio.located(row) for row in rows]


def _text_rows(path: Path, text: str, reading: Reading) -> list[Row] | None:
    reader = label_studio.rows_of if label_studio.is_json(text) else sheet.csv_rows
    return reader(path, text, reading)


def refuse_findings(rows: Sequence[Row], naming: Naming) -> None:
    """Refuse a sheet of findings, if `naming` is of classes."""
    problems = []
    for row in () if naming.findings else rows:
        problem = row.problem
        try:
            if row.label and not problem:
                naming.label_in(row.label)
        except BadRow as error:
            problem = str(error)
        if problem and USE_FINDINGS in problem:
            problems.append(f"{row.place}: {problem}.")
    if problems:
        raise InputError("\n".join(["No site was made:", *first_problems(problems)]))


def import_rows(site: SiteFolder, path: Path, rows: list[Row], options: Options) -> Outcome:
    unused = scan(site)
    with site.lock(), site.writing() as db:
        db.execute("SAVEPOINT trial")
        cases_before = len(files.present(db))
        rows = joining.join(site, db, joining.rows_of_files(site, db, rows))
        if site.config.findings:
            rows = joining.add_up_findings(site, db, rows)
        outcome = review(site, db, path, rows, options)
        if (cases := len(files.present(db))) != cases_before:
            outcome.notes.append(
                f"With this sheet, the files make {cases} cases, not {cases_before}."
            )
        refused = bool(outcome.bad_rows) and not options.skip_bad_rows
        if not refused:
            _apply_labels(db, site.config, outcome, path.name, options.weak)
            _apply_rest(db, outcome)
        if options.dry_run or refused:
            db.execute("ROLLBACK TO trial")
        if not options.dry_run:
            # `site check` shows the last import's bad rows, until one has none.
            sheets.set_bad_rows(db, outcome.bad_rows)
        held = (files.at(db, each) for each in outcome.to_forget)
        to_forget = {file.image for file in held if file and file.image}
    if to_forget and not options.dry_run:
        forget.forget(site, forget.select_known(site, to_forget))
    if refused:
        listed = ", which `site check --json` lists"
        problems = first_problems(outcome.bad_rows, "" if options.dry_run else listed)
        fix = "Correct these rows and run this again, or add --skip-bad-rows."
        raise InputError("\n".join([f"Nothing was imported from {path}:", *problems, fix]))
    outcome.scanned = unused
    return outcome


def _apply_labels(
    db: sqlite3.Connection, config: SiteConfig, outcome: Outcome, source: str, weak: bool
) -> None:
    def standing() -> Mapping[str, str | None]:
        if weak:
            return {image: label for image, (label, _) in weak_labels.standing(db).items()}
        return labels.standing(db)

    before = standing()
    weak_labels.record(db, outcome.weak.items(), source)
    for answer in outcome.answers:
        answers.record(db, answer)
    after = standing()
    known = images.known(db)
    outcome.noun = noun(known)
    for each in known:
        both = before.get(each.id), after.get(each.id)
        old, new = (label and (config.label_named(label) or label) for label in both)
        if old != new:
            outcome.changes[each.name] = old, new


def _apply_rest(db: sqlite3.Connection, outcome: Outcome) -> None:
    if outcome.groups_in_name_only:  # kept for `site check` to name, where it displaces no id
        free = {each.id for each in images.known(db) if not is_id(each.sheet_group)}
        images.set_sheet_groups(
            db, {i: g for i, g in outcome.groups_in_name_only.items() if i in free}
        )
    images.set_sheet_groups(db, outcome.groups)
    sheets.clear_doubts(db, outcome.groups)
    sheets.note_named(db, outcome.named, exported=False)
    outcome.still_open = len(requests.open_requests(db))
    outcome.notes = list(dict.fromkeys([*outcome.notes, *_notes(db, outcome)]))


def _notes(db: sqlite3.Connection, outcome: Outcome) -> Iterator[str]:
    answered = {each.image: None for each in outcome.answers}
    disputed = disputes(db)
    yield from (disputed[image] for image in answered if image in disputed)
    yield from (no_id_problem(group, names) for group, names in outcome.no_ids.items())
    if absent := len(answered.keys() - files.present(db)):
        yield (
            f"The answers about {counted(absent, 'image')} do not count yet, since the files have "
            "gone or changed. `site check` says what to do."
        )
    if outcome.weak:
        yield _weak_note(db, outcome)
    if outcome.left_out:
        rows = counted(outcome.left_out, "row")
        yield f"Left out {rows} about files that are in no case: see `site check --passed-over`."
    if outcome.forgotten:
        yield f"Left out {counted(outcome.forgotten, 'row')} about what `site forget` has erased."
    if outcome.to_forget:
        erased = counted(len(outcome.to_forget), "image")
        yield f"The import erases {erased} of a forgotten patient."


def _weak_note(db: sqlite3.Connection, outcome: Outcome) -> str:
    standing = labels.standing(db)
    note = "Weak labels count for less in training, score no model and answer no request."
    if labelled := sum(bool(standing.get(image)) for image in outcome.weak):
        note += f" They leave the {counted(labelled, 'label')} that these cases had."
    return note
