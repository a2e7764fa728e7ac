"""`site.yaml`: a site's name, its classes and where its images are."""

import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from frugalfed.client.gate.policy import Policy
from frugalfed.client.site.yaml_edit import dumped, with_values
from frugalfed.core import formats
from frugalfed.core.errors import InputError
from frugalfed.core.files import write_bytes
from frugalfed.core.settings import Params
from frugalfed.core.yaml_file import read_yaml
from frugalfed.data.cases import Form
from frugalfed.data.grouping import FILE, shareable_rule
from frugalfed.data.naming import Naming
from frugalfed.data.table import as_text
from frugalfed.data.text import folded

CONFIG_FILE = "site.yaml"
_OPTIONAL = ("aliases", "guide", "groups", "cases", "hold_out_key", "max_requests", "project")
_NAME = re.compile(r"\w[\w .-]*")


def _as_before_cases(values: dict[str, Any]) -> dict[str, Any]:
    """Up to format 2, a case was one file of one frame, and the site's name dealt the patients."""
    return {"cases": FILE, "multi_frame": False, "hold_out_key": values.get("name", "")} | values


# Migrated as it is read, so that the file keeps its comments. Format 2 only adds keys.
_STEPS: formats.Steps = {2: dict, 3: _as_before_cases}
FORMAT = formats.newest(_STEPS)


class ClassGuide(Params):
    """What the labelling page tells an annotator about a class."""

    note: str = ""
    examples: tuple[str, ...] = ()  # image files: absolute, or relative to the site folder

    @field_validator("examples", mode="before")
    @classmethod
    def _one_or_many(cls, examples: Any) -> Any:
        return [examples] if examples and isinstance(examples, str) else examples or ()


class SiteConfig(Naming):
    format: int = FORMAT
    name: Annotated[str, Field(max_length=64)]
    images: str  # absolute, or relative to the site folder
    project: Annotated[str, Field(pattern=r"^[\w.+-]+$")] | None = None  # that its runs name
    classes: Annotated[tuple[str, ...], Field(min_length=2)]
    guide: dict[str, ClassGuide] = Field(default_factory=dict)  # by class
    parts: tuple[str, ...] = ()  # the views or phases that keep their places within a case
    multi_frame: bool = True  # whether files of several frames are used
    one_case_per_patient: bool = False  # an image with no patient id is that patient's only one
    distinct_patients: bool = False  # none of them is in another folder of the same node
    hold_out: Annotated[float, Field(ge=0, le=0.5)] = 0.2
    hold_out_key: str = "frugalfed"  # sites that share it put a patient on the same side
    read_twice: Annotated[float, Field(ge=0, le=1)] = 0  # the share of requests
    read_hold_out_twice: bool = False
    min_images: PositiveInt = 5  # patients that a figure must rest on before it is sent
    max_requests: NonNegativeInt | None = None  # labels per request, whatever the run's budget
    policy: Policy = Policy()

    @field_validator("aliases", mode="before")
    @classmethod
    def _one_or_many(cls, aliases: Any) -> Any:
        if not isinstance(aliases, dict):
            return aliases
        return {name: [each] if isinstance(each, str) else each for name, each in aliases.items()}

    @field_validator("name")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not _NAME.fullmatch(name):  # a no-break space, say
            name = " ".join(unicodedata.normalize("NFC", name).split())
        if not _NAME.fullmatch(name):
            raise ValueError(
                "use letters, digits, spaces, dots and hyphens, and start with a letter or digit"
            )
        return name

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

    @property
    def form(self) -> Form:
        return Form(findings=self.findings, parts=self.parts, cases=shareable_rule(self.cases))

    def write(self, folder: Path) -> None:
        values = self.model_dump(mode="json", exclude={"policy"})
        first = {key: values[key] for key in ("format", "name", "images")}
        text = dumped(first | values) + self.policy.commented()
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
        values = {
            key: value
            for key, value in file.values.items()
            if key not in _OPTIONAL or value not in ("", "null", "~")
        }
        if (written := str(values.get("format", 1))).isdecimal():
            values = formats.migrated(values, int(written), _STEPS, folder) | {"format": FORMAT}
        return file.validated(cls, values)
