"""Which files make one case, and which part of it each shows. Nothing here opens a file."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from frugalfed.core.errors import first_problems
from frugalfed.data.acquisition import SLICED
from frugalfed.data.cases import Case, Part, Scanned
from frugalfed.data.image_files import files_line
from frugalfed.data.part_names import (
    KnownParts,
    differences,
    has_meaning,
    in_natural_order,
    path_words,
    shared_names,
    shared_start,
    words_of,
)
from frugalfed.data.patients import group_name, is_id
from frugalfed.data.stacks import MOST_PHASES, Stack, Stacking
from frugalfed.data.text import folded

SERIES, STUDY, FOLDER, FILE = RULES = ("series", "study", "folder", "file")


def checked_rule(rule: str | None) -> str | None:
    """For a setting's validator."""
    try:
        if rule is not None and rule not in RULES and re.compile(rule).groups != 1:
            raise re.error("it needs one pair of brackets")
    except re.error as error:
        raise ValueError(
            f"give {', '.join(RULES)}, or a pattern such as ^(.+?)_ ({error})"
        ) from None
    return rule


def shareable_rule(rule: str | None) -> str | None:
    """The rule as a `Form` has it. A pattern is about one site's names, and stays there."""
    return rule if rule in RULES else None


@dataclass(frozen=True)
class Grouping:
    cases: list[Case]  # in order of their paths
    parts: tuple[str, ...]  # those that keep their places
    left_out: list[tuple[str, str]]  # each path with the reason

    def notes(self) -> list[str]:
        """A few lines on what is left out, and on what the cases lack."""
        paths = defaultdict(list)
        for path, reason in self.left_out:
            paths[reason].append(path)
        notes = [files_line(some, "left out", reason) for reason, some in paths.items()]
        names = defaultdict(list)
        for case in self.cases:
            for problem in case.problems:
                names[problem].append(case.name)
        problems = [
            f"{first}: {problem}." + (f" So it is with {len(more):,} more cases." if more else "")
            for problem, (first, *more) in names.items()
        ]
        return [*notes, *first_problems(problems)]

    def named(self, cell: str) -> list[Case]:
        """The cases that a sheet's cell means: by their name, their series or their study."""
        return self._by_name.get(_comparable(cell), [])

    @cached_property
    def _by_name(self) -> dict[str, list[Case]]:
        """A whole name comes before the last piece of a path."""
        whole = defaultdict(list)
        last = defaultdict(list)
        for case in self.cases:
            for name in {_comparable(each) for each in (case.name, *case.uids)}:
                whole[name].append(case)
            last[_comparable(posixpath.basename(case.name))].append(case)
        return {**last, **whole}


def _comparable(name: str) -> str:
    return group_name(name.replace("\\", "/").rstrip("/"))


def group(
    files: Iterable[Scanned], rule: str | None, parts: Sequence[str] | None = None
) -> Grouping:
    """Make cases by a sheet's names, or else by the rule. With no `parts`, find the usual ones."""
    return group_in_order(sorted(files, key=lambda file: file.acquisition.series), rule, parts)


def group_in_order(
    files: Iterable[Scanned], rule: str | None, parts: Sequence[str] | None = None
) -> Grouping:
    """As `group`, in little memory, for files that come series by series."""
    stacking = Stacking(lambda path: _in_path(path, rule), each_alone=rule == FILE)
    stacking.add(files)
    stacks = sorted(stacking.stacks, key=lambda stack: stack.path)
    left_out = sorted(stacking.left_out)
    if parts is not None:
        return Grouping(_Joiner(rule, parts).cases(stacks), tuple(parts), left_out)
    cases = _Joiner(rule, ()).cases(stacks)
    # A sheet may join only its labelled cases. Their parts are then looked for in the others.
    likely = shared_names([_names(case) for case in cases if len(case.parts) > 1])
    joined = _Joiner(rule, likely).cases(stacks) if likely else cases
    usual = shared_names([_names(case) for case in joined])
    if usual != likely:
        joined = _Joiner(rule, usual).cases(stacks) if usual else cases
    return Grouping(joined, usual, left_out)


def _names(case: Case) -> list[str]:
    return [part.name for part in case.parts]


def _in_path(path: str, rule: str | None) -> str | None:
    """The case that a file's path names. A pattern is tried on the file's own name first."""
    if rule == FOLDER:
        return posixpath.dirname(path) or "."
    if rule is None or rule in RULES:
        return None
    match = re.search(rule, posixpath.basename(path)) or re.search(rule, path)
    return (match and match[1]) or None


class _Joiner:
    def __init__(self, rule: str | None, parts: Sequence[str]) -> None:
        self._rule = rule
        self._parts = tuple(parts)
        self._known = KnownParts(parts)

    def cases(self, stacks: Sequence[Stack]) -> list[Case]:
        keys = [self._key(stack) for stack in stacks]
        # A file that a sheet does not name goes with its fellows that it does.
        in_sheet = defaultdict(set)
        for key, stack in zip(keys, stacks, strict=True):
            if stack.case:
                in_sheet[key].add(_sheet_key(stack))
        members = defaultdict(list)
        for key, stack in zip(keys, stacks, strict=True):
            if stack.case and not stack.alone:
                key = _sheet_key(stack)
            elif len(in_sheet.get(key, ())) == 1 and not stack.alone:
                (key,) = in_sheet[key]
            members[key].append(stack)
        cases = [self._case(key, own) for key, own in members.items()]
        uses = Counter(case.name for case in cases)
        return [
            case if uses[case.name] == 1 else replace(case, name=case.files[0]) for case in cases
        ]

    def _key(self, stack: Stack) -> str:
        """Of the case that it belongs to by the rule."""
        about = stack.about
        if stack.alone or self._rule == FILE:
            return f"file {stack.path}"
        if name := _in_path(stack.path, self._rule):
            return f"{FOLDER} {name}" if self._rule == FOLDER else f"case {group_name(name)}"
        if self._rule == STUDY and about.study:
            return f"study {about.study} {about.patient}"
        if self._rule is None and self._parts:
            if (rest := self._known.without_part(stack.words)) is not None:
                return f"named {rest or about.study} {about.patient}".rstrip()
            rest = self._known.without_part(words_of(about.view))
            if about.study and rest is not None:
                return f"study {about.study} {about.patient} {rest}".rstrip()
        if about.series and (about.modality in SLICED or self._rule == SERIES):
            return f"series {about.series} {about.study} {about.patient}"
        return f"file {stack.path}"

    def _case(self, key: str, stacks: list[Stack]) -> Case:
        parts = sorted(self._parts_of(stacks), key=self._place)
        abouts = [stack.about for stack in stacks]
        problems = [problem for stack in stacks for problem in stack.problems]
        if lacking := [name for name in self._parts if name not in {part.name for part in parts}]:
            problems.append(f"it lacks the part {' and the part '.join(lacking)}")
        if len({folded(each.patient) for each in abouts if is_id(folded(each.patient))}) > 1:
            problems.append("its files are of several patients, by DICOM's PatientID")
        if not any(map(self._fits_rule, stacks)):
            problems.append(
                f"it stands alone, as the rule for cases ({self._rule}) says nothing of it"
            )
        uids = {uid for each in abouts for uid in (each.series, each.study) if uid}
        return Case(
            key,
            self._name(stacks, [path for part in parts for path in part.files]),
            tuple(parts),
            tuple(path for stack in stacks for path in stack.copies),
            tuple(sorted(uids)),
            tuple(problems),
        )

    def _fits_rule(self, stack: Stack) -> bool:
        if stack.case or stack.alone or self._rule in (None, FILE):
            return True
        uid = {SERIES: stack.about.series, STUDY: stack.about.study}.get(self._rule or "")
        return bool(uid or _in_path(stack.path, self._rule))

    def _name(self, stacks: list[Stack], paths: list[str]) -> str:
        if name := next((stack.case for stack in stacks if stack.case), None):
            return name
        if name := _in_path(stacks[0].path, self._rule):
            return name
        if len(set(paths)) == 1:
            return paths[0]
        if len(stacks) == 1:
            return posixpath.commonpath(paths) or paths[0]
        return re.sub(r"[\W_]+[^\W_]*$", "", paths[0][: shared_start(paths)]) or paths[0]

    def _place(self, part: Part) -> tuple[int, list[tuple[int, str]]]:
        known = part.name in self._parts
        at = self._parts.index(part.name) if known else len(self._parts)
        return at, in_natural_order(part.name)

    def _parts_of(self, stacks: list[Stack]) -> Iterator[Part]:
        runs = _numbered_runs(stacks)
        own_names = [""]
        if len(runs) > 1:
            views = [words_of(run.about.view) for run in runs]
            own_names = differences([run.words for run in runs], views)
        pictures = defaultdict(list)
        for stack, own_name in zip(runs, own_names, strict=True):
            name = self._part_name(stack, own_name)
            if stack.is_picture:
                pictures[name].append(stack)
                continue
            for part in stack.parts:
                full = f"{name} {part.name}".strip()
                yield replace(part, name=self._known.spelling(full) or full)
        yield from (_part_of_pictures(name, own) for name, own in pictures.items())

    def _part_name(self, stack: Stack, own_name: str) -> str:
        known = self._known
        if stack.part or not self._parts or len(stack.parts) > 1:
            return known.spelling(stack.part) or stack.part or own_name
        found = known.among(stack.words) or known.among(words_of(stack.about.view))
        return known.spelling(own_name) or found or own_name


def _sheet_key(stack: Stack) -> str:
    return f"case {group_name(stack.case)}"


def _part_of_pictures(name: str, stacks: Iterable[Stack]) -> Part:
    """In the order of DICOM's numbers, or else of their names."""
    ordered = sorted(
        stacks, key=lambda each: (each.about.place.moment, in_natural_order(each.path))
    )
    return Part(name, tuple(stack.path for stack in ordered), len(ordered))


def _numbered_runs(stacks: list[Stack]) -> list[Stack]:
    """Join the pictures whose names differ only in numbers, if there are too many for views."""
    if len(stacks) <= MOST_PHASES:
        return stacks
    runs = defaultdict(list)
    found = []
    for stack in stacks:
        if stack.is_picture:
            letters = re.sub(r"\d", "", "".join(filter(has_meaning, stack.words)))
            runs[letters, stack.part, stack.about.view].append(stack)
        else:
            found.append(stack)
    for run in runs.values():
        if len(run) <= MOST_PHASES:
            found += run
        else:
            words = path_words([stack.path for stack in run])
            found.append(replace(run[0], parts=(_part_of_pictures("", run),), words=words))
    return found
