"""`sites.json`: what each site last told a deployed run of itself, for `frugalfed status`."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from frugalfed.core.files import write_bytes
from frugalfed.core.settings import Params
from frugalfed.protocol.messages import Approval, Requested, Stage
from frugalfed.results.absences import one_line
from frugalfed.results.run_folder import RunFolder

BOARD_FILE = "sites.json"


class SiteRow(Params):
    version: str | None = None
    approval: Approval = "not asked"
    stage: Stage = "idle"
    labels: Requested | None = None  # of the cycle's request, in an exact run
    features: tuple[int, int] | None = None  # likewise
    problem: str | None = None  # why it refused or failed, if that was its last word
    is_silent: bool = False  # connected, and yet it has not answered for some seconds


_ROWS = TypeAdapter(dict[str, SiteRow])


def rows_of(folder: RunFolder) -> dict[str, SiteRow]:
    try:
        return _ROWS.validate_json((folder.path / BOARD_FILE).read_bytes())
    except (FileNotFoundError, ValidationError):  # the sites say it all again
        return {}


class Board:
    def __init__(self, folder: RunFolder) -> None:
        self._file = folder.path / BOARD_FILE
        self._rows = rows_of(folder)

    def row(self, site: str) -> SiteRow:
        return self._rows.get(site, SiteRow())

    def update(self, site: str, **changes: Any) -> None:
        texts = {key: one_line(each) for key, each in changes.items() if isinstance(each, str)}
        if (row := self.row(site).model_copy(update=changes | texts)) != self.row(site):
            self._rows[site] = row
            write_bytes(self._file, _ROWS.dump_json(self._rows, indent=2))
