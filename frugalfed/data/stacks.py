"""The first step of grouping: a series' slices become a volume, and other files stay apart."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from frugalfed.data.acquisition import Acquisition
from frugalfed.data.cases import Part, Scanned
from frugalfed.data.images import content_id
from frugalfed.data.part_names import Words, in_natural_order, normal, path_words
from frugalfed.data.patients import group_name, is_id
from frugalfed.data.slices import Levels, planes

MOST_PHASES = 4  # so many volumes of a series, or numbered pictures, are each a part of their own

_KEEP = "To use it, make each file a case"
_STRAY = f"it differs in size or direction from the other slices of its series. {_KEEP}"


@dataclass(frozen=True, slots=True)
class Stack:
    """Frames that belong together, whatever a case is."""

    path: str  # of its first file
    about: Acquisition  # likewise
    parts: tuple[Part, ...]  # one with no name, or numbered phases
    words: Words  # those that its files' paths share
    case: str  # these two are a sheet's
    part: str
    alone: bool
    copies: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()

    @property
    def is_picture(self) -> bool:
        return len(self.parts) == 1 and self.parts[0].frames == 1


@dataclass
class Stacking:
    """`place_of` gives the case that a path names, if any: a series is split between cases."""

    place_of: Callable[[str], str | None]
    each_alone: bool
    stacks: list[Stack] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)

    def add(self, files: Iterable[Scanned]) -> None:
        """The files of a series must follow one another. One series is held at a time."""
        for _, together in groupby(files, key=lambda file: file.acquisition.series):
            series = defaultdict(list)
            for file in together:
                about = file.acquisition
                alone = file.alone or (self.each_alone and not _case_of(file))
                if about.aside and not (alone or file.part):
                    self.left_out.append((file.path, f"it is a {about.aside}. {_KEEP}"))
                elif about.is_slice and not alone:
                    series[about.patient, about.study, self.place_of(file.path)].append(file)
                else:
                    self.stacks.append(_stack([file], about.frames, about.volumes))
            for slices in series.values():
                for named in _as_sheet_names(slices):
                    self._add_series(named)

    def _add_series(self, slices: list[Scanned]) -> None:
        slices.sort(key=lambda file: (in_natural_order(file.path), file.path))
        alike = [
            [slices[at] for at in each] for each in planes([s.acquisition.place for s in slices])
        ]
        volumes = [each for each in alike if len(each) > 1] or alike
        if len(volumes) < len(alike):
            self.left_out += [(each[0].path, _STRAY) for each in alike if len(each) == 1]
        mixed = len(volumes) > 1
        for at, files in enumerate(volumes):
            problems = []
            if mixed and at:
                problems.append(
                    f"its series mixes sizes or directions, as in {slices[0].path} and "
                    f"{files[0].path}, so each is a part of its own"
                )
            self.stacks.append(_volume(files, slices, problems))


def _as_sheet_names(slices: list[Scanned]) -> list[list[Scanned]]:
    """A series is split only if a sheet gives its slices several cases, or several parts."""
    pieces = [slices]
    for cell_of in (_case_of, _part_of):
        split: list[list[Scanned]] = []
        for piece in pieces:
            by_cell = defaultdict(list)
            for file in piece:
                by_cell[cell_of(file)].append(file)
            split += [piece] if len(by_cell.keys() - {""}) < 2 else by_cell.values()
        pieces = split
    return pieces


def _case_of(file: Scanned) -> str:
    name = file.case and group_name(file.case)
    return name if name and is_id(name) else ""


def _part_of(file: Scanned) -> str:
    return file.part and normal(file.part)


def _volume(files: list[Scanned], series: list[Scanned], problems: list[str]) -> Stack:
    originals: dict[object, Scanned] = {}
    copies = []
    for file in files:
        if originals.setdefault((file.id, file.acquisition.place), file) is not file:
            copies.append(file.path)
    files = list(originals.values())
    levels = Levels([file.acquisition.place for file in files])
    if not levels.is_even:
        problems.append(
            "some places have more slices than others: some are missing, or two series are mixed"
        )
    if gaps := levels.before_gaps():
        others = f", and at {len(gaps) - 1} more places" if len(gaps) > 1 else ""
        problems.append(f"a slice seems to be missing after {files[gaps[0]].path}{others}")
    ordered = [files[at] for at in levels.order()]
    return _stack(ordered, len(ordered), levels.volumes, series, copies, problems)


def _stack(
    files: list[Scanned],
    frames: int,
    volumes: int,
    series: Sequence[Scanned] = (),
    copies: Sequence[str] = (),
    problems: Sequence[str] = (),
) -> Stack:
    """A sheet may name any file of the `series`."""
    named = series or files
    first = files[0]
    return Stack(
        first.path,
        first.acquisition,
        tuple(_parts(files, frames, volumes)),
        path_words([file.path for file in files]),
        next((file.case.strip() for file in named if _case_of(file)), ""),
        next(filter(None, map(_part_of, named)), ""),
        first.alone,
        tuple(copies),
        tuple(problems),
    )


def _parts(files: list[Scanned], frames: int, volumes: int) -> Iterator[Part]:
    if not 1 < volumes <= MOST_PHASES:
        yield replace(_part("", files, frames), volumes=volumes, rate=files[0].acquisition.rate)
        return
    slices = frames // volumes
    for number, start in enumerate(range(0, frames, slices), start=1):
        if len(files) == 1:
            yield replace(_part(str(number), files, slices), first=start)
        else:
            yield _part(str(number), files[start : start + slices], slices)


def _part(name: str, files: list[Scanned], frames: int) -> Part:
    stored = "".join(file.acquisition.stored for file in files)
    look = content_id(stored.encode()) if stored and len(files) > 1 else ""
    return Part(name, tuple(file.path for file in files), frames, look=look)
