"""`forgotten.json`: keyed hashes of what was erased, which keep it out from then on.

It is a file of its own, so that restoring older labels brings no patient back.
"""

import secrets
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.keyed import keyed_hash
from frugalfed.client.store.images import Known
from frugalfed.core.errors import InputError
from frugalfed.core.files import write_bytes
from frugalfed.data.image_files import SUFFIXES
from frugalfed.data.patients import group_name, with_issuer

FILE = "forgotten.json"

Kind = Literal["image", "picture", "group", "path", "name"]


class Exclusions(BaseModel):
    key: str = Field(default_factory=lambda: secrets.token_hex(32))
    erasures: int = 0
    hashes: set[str] = Field(default_factory=set)

    @classmethod
    def read(cls, site: SiteFolder) -> Self:
        if not (path := site.path / FILE).exists():
            return cls()
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError:
            raise InputError(
                f"{path} is damaged, so forgotten patients could come back. Restore it."
            ) from None

    def write(self, site: SiteFolder) -> None:
        write_bytes(site.path / FILE, self.model_dump_json(indent=1).encode())

    def add(self, kind: Kind, texts: Iterable[str]) -> None:
        self.hashes.update(self._hash(kind, text) for text in texts)

    def has(self, kind: Kind, text: str | None) -> bool:
        return bool(self.hashes and text and self._hash(kind, text) in self.hashes)

    def bars(self, image: Known) -> bool:
        return bool(self.hashes) and (
            self.has("image", image.id)
            or any(self.has("picture", each) for each in image.pictures)
            or any(self.has("group", each) for each in every_group(image))
        )

    def _hash(self, kind: Kind, text: str) -> str:
        return keyed_hash(self.key, f"{kind} {_bare_name(text) if kind == 'name' else text}").hex()


def every_group(image: Known) -> Iterator[str]:
    """Whether or not it is overruled."""
    yield from filter(None, (image.sheet_group, image.path_group, image.patient))
    if image.patient and image.issuer:
        yield with_issuer(image.patient, image.issuer)


def _bare_name(path: str) -> str:
    """What is left of a file's name however a sheet spells it."""
    name = PurePosixPath(path.replace("\\", "/"))
    return group_name(name.stem if name.suffix.lower() in SUFFIXES else name.name)
