"""`site.yaml`: a site's name, its classes and where its images are."""

import re
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from frugalfed.client.gate.policy import Policy
from frugalfed.client.site.yaml_edit import dumped, with_values
from frugalfed.core import formats
from frugalfed.core.errors import InputError
from frugalfed.core.files import write_bytes
from frugalfed.core.settings import Params
from frugalfed.core.yaml_file import read_yaml
from frugalfed.data.cells import without_guard
from frugalfed.data.table import as_text
from frugalfed.data.text import folded, numbers

# Migrated as it is read, so that the file keeps its comments. Format 2 only adds keys.
_STEPS: formats.Steps = {2: dict}
FORMAT = formats.newest(_STEPS)
CONFIG_FILE = "site.yaml"
BY_FOLDER = "folder"
_OPTIONAL = ("aliases", "guide", "groups", "hold_out_key", "max_requests")


class ClassGuide(Params):
    """What the labelling page tells an annotator about a class."""

    note: str = ""
    examples: tuple[str, ...] = ()  # image files: absolute, or relative to the site folder

    @field_validator("examples", mode="before")
    @classmethod
    def _one_or_many(cls, examples: Any) -> Any:
        return [examples] if examples and isinstance(examples, str) else examples or ()


class SiteConfig(Params):
    format: int = FORMAT
    name: Annotated[str, Field(pattern=r"^\w[\w .-]*$", max_length=64)]
    images: str  # absolute, or relative to the site folder
    classes: Annotated[tuple[str, ...], Field(min_length=2)]
    aliases: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # class -> other names
    guide: dict[str, ClassGuide] = Field(default_factory=dict)  # by class
    folder_labels: bool = True
    groups: str | None = None  # BY_FOLDER, or a pattern to search the file name for
    dicom_patients: bool = True  # whether PatientID is a group
    hold_out: Annotated[float, Field(ge=0, le=0.5)] = 0.2
    hold_out_key: str | None = None  # of the hash that deals patients; by default the name
    min_images: PositiveInt = 5  # that a hold-out figure must rest on before it is sent
    max_requests: NonNegativeInt | None = None  # labels per request, whatever the run's budget
    policy: Policy = Policy()

    @field_validator("aliases", mode="before")
    @classmethod
    def _one_or_many(cls, aliases: Any) -> Any:
        if not isinstance(aliases, dict):
            return aliases
        return {name: [each] if isinstance(each, str) else each for name, each in aliases.items()}

    @field_validator("groups")
    @classmethod
    def _is_a_pattern(cls, groups: str | None) -> str | None:
        try:
            if groups not in (None, BY_FOLDER) and re.compile(groups or "").groups != 1:
                raise re.error("it needs one pair of brackets")
        except re.error as error:
            raise ValueError(f"give `folder`, or a pattern such as ^(.+?)_ ({error})") from None
        return groups

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        if unknown := sorted(set(self.aliases) - set(self.classes)):
            raise ValueError(f"aliases: {unknown[0]} is no class. Write them as `Class: [alias]`")
        if unknown := sorted(name for name in self.guide if self.class_named(name) is None):
            raise ValueError(f"guide: {unknown[0]} is no class. Correct its name, or remove it")
        names = [folded(name) for name in self.classes]
        if "" in names or len(set(names)) < len(names):
            raise ValueError("classes: give each a name, that differs in more than letter case")
        for name, aliases in self.aliases.items():
            for alias in aliases:
                if self.spellings[folded(alias)] != name:
                    raise ValueError(f"aliases: {alias} would mean two classes. Remove one")
        return self

    @cached_property
    def spellings(self) -> dict[str, str]:
        aliases = {folded(each): name for name, many in self.aliases.items() for each in many}
        return aliases | {folded(name): name for name in self.classes}

    def class_named(self, text: str) -> str | None:
        """The class that a cell or a folder's name means."""
        key = folded(without_guard(text.strip()))
        if key in self.spellings or not (meant := set(numbers(key))):
            return self.spellings.get(key)
        found = {name for each, name in self.spellings.items() if meant.intersection(numbers(each))}
        return found.pop() if len(found) == 1 else None

    def classes_in(self, path: str) -> frozenset[str]:
        """The classes that a file's folders are named after."""
        return (
            self._classes_by_folder(path.rpartition("/")[0]) if self.folder_labels else frozenset()
        )

    @cached_property
    def _classes_by_folder(self) -> Callable[[str], frozenset[str]]:
        named = self.spellings.get
        return cache(lambda path: frozenset(filter(None, map(named, map(folded, path.split("/"))))))

    def group_of(self, path: str) -> str | None:
        if self.groups is None:
            return None
        *folders, name = PurePosixPath(path).parts
        if self.groups == BY_FOLDER:
            # A patient may have a folder under each of several classes.
            own = (each for each in folders if not self.classes_in(f"{each}/"))
            return folded("/".join(own)) or None
        match = re.search(self.groups, name)
        return (match and folded(match[1] or "")) or None

    def write(self, folder: Path) -> None:
        text = dumped(self.model_dump(mode="json", exclude={"policy"})) + self.policy.commented()
        write_bytes(folder / CONFIG_FILE, text.encode())

    def rewrite(self, folder: Path) -> None:
        """Change only the keys that differ, so that the file keeps its comments."""
        path, before = folder / CONFIG_FILE, self.read(folder).model_dump(mode="json")
        changes = {k: v for k, v in self.model_dump(mode="json").items() if v != before[k]}
        write_bytes(path, with_values(as_text(path, path.read_bytes()), changes).encode())

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / CONFIG_FILE
        if not path.is_file():
            raise InputError(f"{folder} has no {CONFIG_FILE}. Make it with `frugalfed site init`.")
        file = read_yaml(path, as_text=True)
        values = file.values
        if (written := str(values.get("format", 1))).isdecimal():
            values = formats.migrated(values, int(written), _STEPS, folder) | {"format": FORMAT}
        given = {
            k: v for k, v in values.items() if k not in _OPTIONAL or v not in ("", "null", "~")
        }
        return file.validated(cls, given)
