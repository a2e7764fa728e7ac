"""Runs that have asked a site for approval, and the roster that its people last confirmed."""

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, Field, ValidationError

from frugalfed.core.errors import InputError
from frugalfed.core.files import write_bytes

CODE_DIGITS = 16
FORMAT = 2  # the code of format 1 cannot be checked, and its approval said nothing of noise
FOLDER = "approvals"
BY_RULE = "The policy's standing rule"

Stored = TypeVar("Stored", bound=BaseModel)


class Application(BaseModel):
    """One run, exactly as it asked. If anything in it changes, it has to ask again."""

    format: int = 1
    code: str
    run: str
    asked_at: datetime
    description: list[str]
    cycles: int | None = None
    after_cycles: int | None = None  # those of the run's last application that was approved
    sites: list[str] = Field(default_factory=list)  # of a deployed run
    roster: str | None = None  # its fingerprint, if the run is deployed and masked
    guarantee: str | None = None  # of a deployed run: "private" or "exact"
    approved_by: str | None = None
    approved_at: datetime | None = None

    @property
    def by_a_person(self) -> bool:
        return self.approved_by not in (None, BY_RULE)


class Confirmed(BaseModel):
    """What a standing rule may take for granted."""

    sites: list[str] = Field(default_factory=list)
    roster: str | None = None

    def covers(self, application: Application) -> bool:
        same_keys = application.roster in (None, self.roster)
        return bool(self.sites) and application.sites == self.sites and same_keys


def code_of(*pinned: object) -> str:
    return hashlib.sha256(json.dumps(pinned).encode()).hexdigest()[:CODE_DIGITS]


def applications(site: Path) -> list[Application]:
    found = (_read(Application, path) for path in (site / FOLDER).glob("*.json"))
    return sorted(filter(None, found), key=lambda each: each.asked_at)


def find(site: Path, run: str) -> Application | None:
    """The run's latest application."""
    return _read(Application, _file(site, run))


def keep(site: Path, application: Application) -> None:
    write_bytes(_file(site, application.run), application.model_dump_json(indent=2).encode())


def with_code(site: Path, code: str) -> Application:
    for application in applications(site):
        if application.code == code:
            return application
    raise InputError(f"No run has asked under the code {code}. Leave it out to see which have.")


def approve(site: Path, application: Application, who: str) -> None:
    """Record the approval. A person's also confirms the roster."""
    application.approved_by = who
    application.approved_at = datetime.now(UTC)
    if application.by_a_person and application.sites:
        before = confirmed(site)
        roster = application.roster or (before.roster if before.covers(application) else None)
        now = Confirmed(sites=application.sites, roster=roster)
        write_bytes(site / FOLDER / "roster", now.model_dump_json().encode())
    keep(site, application)


def confirmed(site: Path) -> Confirmed:
    return _read(Confirmed, site / FOLDER / "roster") or Confirmed()


def _file(site: Path, run: str) -> Path:
    return site / FOLDER / f"{run}.json"


def _read(kind: type[Stored], path: Path) -> Stored | None:
    """A damaged file approves nothing, and its run asks again."""
    try:
        return kind.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
