"""`forgotten.json`: hashes of what was erased, which keep it out from then on.

It is a file of its own, so that restoring older labels brings no patient back.
"""

import json
import secrets
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, PrivateAttr

from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.keyed import keyed_hash, slow_hash
from frugalfed.client.store.images import Known
from frugalfed.core import formats
from frugalfed.core.errors import InputError
from frugalfed.core.files import write_bytes
from frugalfed.core.parallel import in_chunks
from frugalfed.data import grouping
from frugalfed.data.cases import Scanned
from frugalfed.data.image_files import SUFFIXES
from frugalfed.data.naming import BY_FOLDER, Naming
from frugalfed.data.patients import group_name, with_issuer

FILE = "forgotten.json"

Kind = Literal["image", "picture", "group", "path", "name", "case"]
GUESSABLE: frozenset[Kind] = frozenset({"group", "path", "name"})


def _slowed(values: dict[str, Any]) -> dict[str, Any]:
    """Format 1 does not tell its hashes' kinds, so from then on every kind takes the slow hash."""
    hashes = [slow_hash(values["key"], bytes.fromhex(each)).hex() for each in values["hashes"]]
    return values | {"hashes": hashes, "slow": [*GUESSABLE, "image", "picture"]}


_STEPS: formats.Steps = {2: _slowed}
FORMAT = formats.newest(_STEPS)


class Exclusions(BaseModel):
    format: int = FORMAT
    key: str = Field(default_factory=lambda: secrets.token_hex(32))
    erasures: int = 0
    slow: frozenset[Kind] = GUESSABLE  # the kinds whose hash is costly, to hinder guessing
    hashes: set[str] = Field(default_factory=set)
    _verdicts: dict[tuple[Kind, str], bool] = PrivateAttr(default_factory=dict)

    @classmethod
    def read(cls, site: SiteFolder) -> Self:
        """An older file is replaced, since its hashes are quick to guess."""
        if not (path := site.path / FILE).exists():
            return cls()
        try:
            values = json.loads(path.read_bytes())
            written = values.pop("format", 1)
            found = cls.model_validate(formats.migrated(values, written, _STEPS, path))
        except (AttributeError, KeyError, TypeError, ValueError):
            raise InputError(
                f"{path} is damaged, so forgotten patients could come back. Restore it."
            ) from None
        if written < FORMAT:
            found.write(site)
        return found

    def write(self, site: SiteFolder) -> None:
        write_bytes(site.path / FILE, self.model_dump_json(indent=1).encode(), private=True)

    def add(self, kind: Kind, texts: Iterable[str]) -> None:
        distinct = {_comparable(kind, text): text for text in texts}
        for chunk in in_chunks(partial(self._hash, kind), list(distinct.values()), "Erasing"):
            self.hashes.update(chunk)
        self._verdicts.clear()

    def allow(self, known: Iterable[Known]) -> None:
        """Save the slow hash for what the records hold: once they are purged, none is barred."""
        for image in known if self.hashes else ():
            if "image" in self.slow:
                self._verdicts["image", image.id] = False
                self._verdicts |= {("picture", each): False for each in image.pictures}
            self._verdicts |= {("group", each): False for each in every_group(image)}

    def has(self, kind: Kind, text: str | None) -> bool:
        if not (self.hashes and text):
            return False
        if not self._is_slow(kind):
            return self._hash(kind, text) in self.hashes
        if (kind, text) not in self._verdicts:
            self._verdicts[kind, text] = self._hash(kind, text) in self.hashes
        return self._verdicts[kind, text]

    def bars(self, image: Known) -> bool:
        return bool(self.hashes) and (
            self.has("image", image.id)
            or any(self.has("picture", each) for each in image.pictures)
            or any(self.has("group", each) for each in every_group(image))
        )

    def bars_path(self, path: str, naming: Naming) -> bool:
        """Whether the path names a forgotten patient."""
        if not self.hashes:
            return False
        # Erasures of format 1 went by all of a file's folders, those of splits and visits too.
        whole = naming.groups == BY_FOLDER and "image" in self.slow
        return self.has("group", naming.group_of(path)) or (
            whole and self.has("group", "/".join(naming.folders_of(path)))
        )

    def bars_case_of(self, file: Scanned, config: SiteConfig) -> bool:
        """Whether the file would be one more of a forgotten case."""
        if not self.hashes:
            return False
        keys = (case.key for case in grouping.group([file], config.cases, config.parts).cases)
        return any(self.has("case", key) for key in keys if not key.startswith(f"{grouping.FILE} "))

    def _is_slow(self, kind: Kind) -> bool:
        """A case's key may hold a patient's id."""
        return ("group" if kind == "case" else kind) in self.slow

    def _hash(self, kind: Kind, text: str) -> str:
        quick = keyed_hash(self.key, f"{kind} {_comparable(kind, text)}")
        return (slow_hash(self.key, quick) if self._is_slow(kind) else quick).hex()


def every_group(image: Known) -> Iterator[str]:
    """Whether or not it is overruled."""
    for each in (image, *image.links):
        yield from filter(None, (each.sheet_group, each.path_group, each.patient))
        if each.patient and each.issuer:
            yield with_issuer(each.patient, each.issuer)


def _comparable(kind: Kind, text: str) -> str:
    return _bare_name(text) if kind == "name" else text


def _bare_name(path: str) -> str:
    """What is left of a file's name however a sheet spells it."""
    name = PurePosixPath(path.replace("\\", "/"))
    return group_name(name.stem if name.suffix.lower() in SUFFIXES else name.name)
