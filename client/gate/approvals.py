"""Runs that have asked a site for approval, and the roster that it has pinned."""

from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from frugalfed.client.gate.keys import FOLDER
from frugalfed.core.errors import InputError
from frugalfed.core.files import write_bytes

CODE_DIGITS = 16


class Application(BaseModel):
    """One run, exactly as it asked. If anything in it changes, it has to ask again."""

    code: str  # the start of the run's hash
    run: str
    asked_at: datetime
    description: list[str]
    roster: str | None  # its fingerprint, where approving pins it
    approved_by: str | None = None
    approved_at: datetime | None = None


def applications(site: Path) -> list[Application]:
    found = (_read(path) for path in (site / "approvals").glob("*.json"))
    return sorted(filter(None, found), key=lambda each: each.asked_at)


def find(site: Path, run: str, code: str) -> Application | None:
    found = _read(_file(site, run))
    return found if found is not None and found.code == code else None


def keep(site: Path, application: Application) -> None:
    write_bytes(_file(site, application.run), application.model_dump_json(indent=2).encode())


def approve(site: Path, code: str, who: str) -> Application:
    if (found := next((each for each in applications(site) if each.code == code), None)) is None:
        raise InputError(f"No run has asked under the code {code}. Leave it out to see which have.")
    found.approved_by, found.approved_at = who, datetime.now(UTC)
    if found.roster is not None:
        pin(site, found.roster)
    keep(site, found)
    return found


def pinned(site: Path) -> str | None:
    file = site / FOLDER / "roster"
    return file.read_text().strip() if file.exists() else None


def pin(site: Path, fingerprint: str) -> None:
    write_bytes(site / FOLDER / "roster", f"{fingerprint}\n".encode())


def _file(site: Path, run: str) -> Path:
    return site / "approvals" / f"{run}.json"


def _read(path: Path) -> Application | None:
    """A damaged file approves nothing, and its run asks again."""
    try:
        return Application.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
