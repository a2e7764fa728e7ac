"""A case with the rows that label it: its one label, its identity, and whose it is."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from frugalfed.data.cases import Case, Part
from frugalfed.data.folder_reader import Read
from frugalfed.data.images import content_id
from frugalfed.data.naming import Naming
from frugalfed.data.patients import Seen, group_name, is_id, volume_picture
from frugalfed.data.sheet import Row
from frugalfed.targets.labels import by_majority, united


@dataclass(frozen=True)
class Labelled:
    case: Case
    rows: list[Row]
    id: str  # of its files' contents
    picture: str  # equal for copies, in whatever format
    seen: list[Seen]  # what tells its patient; their `pixels` tie them together
    problems: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, case: Case, rows: list[Row], read: Mapping[str, Read], naming: Naming
    ) -> "Labelled":
        def seen(path: str, group: str) -> Seen:
            by_path = naming.group_of(path)
            return replace(read[path].seen, sheet_group=group_name(group), path_group=by_path)

        if len(case.files) == 1:
            copies = [seen(row.image, row.group) for row in rows]
            first = copies[0]
            return cls(case, rows, first.id, first.pixels or first.look, copies)
        looks = {part: _look(part, read) for part in case.parts}
        picture = _hash([f"{part.name} {look}" for part, look in looks.items()])
        look_of = {path: look for part, look in looks.items() for path in part.files}
        groups = {row.image: row.group for row in rows}
        distinct = {}
        for path in case.files:
            each = seen(path, groups.get(path, ""))
            each = replace(each, look=look_of.get(path) or picture, pixels=picture)
            distinct[each.look, *each.groups()] = each
        contents = _hash([read[path].seen.id for path in look_of])
        problems = tuple(_disagreements(rows, naming.findings))
        rows = all_findings(rows) if naming.findings else _with_label(rows, rows[0].label)
        return cls(case, rows, contents, picture, list(distinct.values()), problems)

    @property
    def places(self) -> list[str]:
        """Where it is given: one reader's further rows for a lone file are like copies."""
        rows = self.rows if len(self.case.files) == 1 else self.rows[:1]
        return [row.place for row in rows if row.who == rows[0].who]


def settled(rows: Sequence[Row], naming: Naming) -> tuple[list[Row], list[str]]:
    """The rows, with the majority's label where an image has several readers; and the ties."""
    by_image = defaultdict(list)
    for row in rows:
        by_image[row.image].append(row)
    kept = []
    disputed = []
    for own in by_image.values():
        if len({row.who for row in own}) == 1:
            kept += own
        elif label := by_majority([row.label for row in own], naming.classes, naming.findings):
            kept += _with_label(own, label)
        else:
            disputed.append(own[0].place)
    return kept, disputed


def all_findings(rows: Sequence[Row]) -> list[Row]:
    """The rows, each with whatever any of them has."""
    return _with_label(rows, united([row.label for row in rows]))


def _with_label(rows: Sequence[Row], label: str) -> list[Row]:
    return [row if row.label == label else replace(row, label=label) for row in rows]


def _disagreements(rows: Sequence[Row], findings: bool) -> Iterator[str]:
    """Between the rows of a case's files. Their findings add up, but classes must be equal."""
    other = next((row for row in rows if row.label != rows[0].label), None)
    if other and not findings:
        yield (
            f"{other.place}: it is in one case with {rows[0].place}, but in another class. Correct "
            "one. To label each file or slice by itself, give dataset.cases=file, or --cases file."
        )
    patients = {group_name(row.group): row for row in rows if row.group}
    named = [row for patient, row in patients.items() if is_id(patient)]
    if len(named) > 1:
        yield (
            f"{named[1].place}: it is in one case with {named[0].place}, but of another "
            "patient. Correct one, or give each case a name of its own."
        )


def _look(part: Part, read: Mapping[str, Read]) -> str:
    """Empty for a blank picture. One slice says nothing, as the empty ones of all are alike."""
    files = [read[path].seen for path in part.files]
    if len(files) == 1:
        return next(iter(files[0].pictures), "")
    return volume_picture(part, files)


def _hash(texts: Sequence[str]) -> str:
    return content_id("\n".join(texts).encode())
