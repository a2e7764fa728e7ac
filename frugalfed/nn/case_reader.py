"""Turns files into the cases of one model: formed as in its training, and with its parts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from frugalfed.core.errors import InputError, first_problems
from frugalfed.core.parallel import in_chunks, long_job
from frugalfed.data.cases import Case, Scanned
from frugalfed.data.frames import CaseFrames
from frugalfed.data.grouping import FILE, checked_rule, group
from frugalfed.data.images import Unreadable, describe
from frugalfed.data.unlabelled import Listed, find_cases
from frugalfed.data.volumes import case_frames
from frugalfed.nn.blueprint import SavedModel

SINGLE_IMAGES = "this model takes one image at a time"
USE_MEDICAL = "For cases of several frames, train one with experiment=medical."

Read = tuple[Case, CaseFrames | Unreadable]


class CaseReader:
    def __init__(self, saved: SavedModel) -> None:
        self.inputs = saved.blueprint.preprocessing
        self.parts = saved.blueprint.parts
        self.pools = saved.frozen is not None  # whether it takes cases of several frames
        self._usual_rule = saved.blueprint.cases if self.pools else FILE

    def rule(self, asked: str | None = None) -> str | None:
        """What one case is."""
        if asked is None:
            return self._usual_rule
        if asked != FILE and not self.pools:
            raise InputError(f"--cases {asked}: {SINGLE_IMAGES}. {USE_MEDICAL}")
        try:
            return checked_rule(asked)
        except ValueError as error:
            raise InputError(f"--cases {asked}: {error}.") from None

    def listed(
        self,
        path: Path,
        rule: str | None = None,
        sheet: Path | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> Listed:
        """The cases of a folder, or of one file."""
        if not path.exists():
            raise InputError(f"{path} does not exist. Give an image, or a folder of them.")
        if sheet is not None and not self.pools:
            raise InputError(f"{sheet} would join files, but {SINGLE_IMAGES}. {USE_MEDICAL}")
        rule_used = self.rule(rule)
        if sheet is not None and rule is None and rule_used == FILE:  # which would overrule it
            rule_used = None
        found = find_cases(
            path if path.is_dir() else path.parent,
            None if path.is_dir() else [path],
            rule=rule_used,
            parts=self.parts,
            sheet=sheet,
            columns=columns,
        )
        if not (found.cases or found.unreadable):
            problem = f"{path} has no images. Give an image, or a folder of them."
            raise InputError("\n".join([problem, *found.notes]))
        return replace(found, notes=found.notes + self.unknown_parts(found.cases))

    def case_of(self, file: Path) -> Case:
        """The case that one file is by itself. Much quicker than `listed`."""
        (case,) = group([Scanned(file.name, "", describe(file))], FILE, self.parts).cases
        return case

    def unknown_parts(self, cases: Sequence[Case]) -> list[str]:
        """A few lines on the parts whose names the model has not learnt."""
        known = ", ".join(self.parts)
        lines = [
            f"{case.name}: the model knows the parts {known}, and {part.files[0]} "
            f"{f'is named {part.name}' if part.name else 'has no such name'}. "
            "It counts only in the case's mean."
            for case in cases
            for part in case.parts
            if self.parts and part.name not in self.parts
        ]
        return list(first_problems(lines))

    def frames(self, root: Path, case: Case) -> CaseFrames:
        if not (case.is_image or self.pools):
            reason = f"it has {case.frames} frames, and {SINGLE_IMAGES}"
            raise Unreadable(root / case.cover, reason)
        return case_frames(root, case, self.inputs)

    def chunks(self, root: Path, cases: Sequence[Case], doing: str) -> Iterator[list[Read]]:
        """The cases with their frames, in order. Where some have several, one case at a time."""

        def read(case: Case) -> Read:
            try:
                return case, self.frames(root, case)
            except Unreadable as error:
                return case, error.with_traceback(None)

        if all(case.is_image for case in cases):
            yield from in_chunks(read, cases, doing)
            return
        with long_job(doing, len(cases)) as advance:
            for case in cases:
                yield [read(case)]
                advance(1)
