"""Serves a federation's status. No route changes anything, and each but the files needs a token."""

import base64
import threading
from pathlib import Path

from fastapi import Depends, FastAPI, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from frugalfed.client.page import address, guard
from frugalfed.client.page.listening import Listening, listener
from frugalfed.deploy import status_text
from frugalfed.deploy.status import GOING, RunStatus, status
from frugalfed.report.learning import curve_of
from frugalfed.report.page import Chart

PACKAGE = "frugalfed.deploy.status_page"
NO_ENTRY = "This link does not work. Open the one that `frugalfed status --serve` printed last."


class _Curves:
    """Drawing takes a second, so each is kept until its run has other scores."""

    def __init__(self) -> None:
        self._drawn: dict[str, tuple[object, Chart | None]] = {}
        self._lock = threading.Lock()  # Matplotlib's settings are the process's

    def __call__(self, run: RunStatus) -> Chart | None:
        cycles = [cycle.given() for cycle in run.cycles]
        scores = [cycle.leading for cycle in cycles]
        with self._lock:
            if run.path not in self._drawn or self._drawn[run.path][0] != scores:
                self._drawn[run.path] = scores, curve_of(cycles)
            return self._drawn[run.path][1]


def status_app(folder: Path, printed_token: str) -> FastAPI:
    app = guard.guarded_app()
    static = guard.static_files(PACKAGE)
    templates = Environment(
        loader=PackageLoader(PACKAGE), autoescape=True, trim_blocks=True, undefined=StrictUndefined
    )
    templates.filters["base64"] = lambda data: base64.b64encode(data).decode()
    templates.filters["name"] = lambda path: Path(path).name
    template = templates.get_template(
        "status.html", globals={"text": status_text, "curve": _Curves()}
    )

    def admitted(token: str = "") -> None:
        if not guard.is_token(token, printed_token):
            raise guard.Refused(403, NO_ENTRY)

    @app.get("/")
    def page(token: str = "") -> Response:
        if not guard.is_token(token, printed_token):
            return Response(NO_ENTRY, 403, media_type="text/plain")
        return guard.static_file(static, "page.html")

    @app.get("/static/{name}")
    def file(name: str) -> Response:
        return guard.static_file(static, name)

    @app.get("/status", dependencies=[Depends(admitted)])
    def content() -> Response:
        found = status(folder)
        newest_first = found.runs[::-1]
        runs = sorted(newest_first, key=lambda run: run.status not in GOING)
        return HTMLResponse(template.render(status=found, runs=runs))

    return app


def serve_status(folder: Path, how: Listening, usual_port: int) -> None:
    """Serve until interrupted."""
    with listener(how, [usual_port, 0]) as at:
        token = guard.new_token()
        greeting = (
            f"The federation's status is at {address.link(at.url, token)}\nCtrl-C stops the page."
        )
        at.serve(status_app(folder, token), greeting)
