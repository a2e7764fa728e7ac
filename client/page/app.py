"""The labelling page's routes. Every one but the page's own files needs a token."""

import secrets
import sys
from collections.abc import Awaitable, Callable
from functools import lru_cache
from importlib.resources import files
from pathlib import PurePath
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from frugalfed.client.page import annotators, guide, pictures, sitting
from frugalfed.client.page.desk import Seat
from frugalfed.client.page.pictures import SCREEN_SIDE
from frugalfed.client.page.review import Review
from frugalfed.client.page.service import Exchange, Service
from frugalfed.client.page.sitting import Refused
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store.annotators import site_key
from frugalfed.core.errors import FrugalfedError

NO_ENTRY = (
    "This link has ended or has been revoked. Ask for a new one, "
    "or open the link that `frugalfed site label` printed last."
)
FAULT = "The site has a problem with its files. Whoever runs the page can see what it is."
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
STATIC = {each.name: each for each in (files("frugalfed.client.page") / "static").iterdir()}

Side = Annotated[int, Query(ge=1, le=2**16)]


class GridWanted(BaseModel):
    size: Annotated[int, Field(ge=1, le=100)]
    without: list[str]


class GuessesWanted(BaseModel):
    images: Annotated[list[str], Field(max_length=100)]


def _static(name: str, status: int = 200) -> Response:
    if name not in STATIC or (media_type := MEDIA_TYPES.get(PurePath(name).suffix)) is None:
        raise HTTPException(404)
    return Response(STATIC[name].read_bytes(), status, media_type=media_type)


def _protected_app() -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.middleware("http")
    async def protect(
        request: Request, answer: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = await answer(request)
        response.headers.update(HEADERS)
        return response

    @app.exception_handler(Refused)
    def refuse(request: Request, error: Refused) -> Response:
        return JSONResponse({"detail": str(error)}, error.status)

    @lru_cache(100)  # browsers keep trying
    def print_once(message: str) -> None:
        print(f"Error: {message}", file=sys.stderr, flush=True)

    @app.exception_handler(FrugalfedError)
    @app.exception_handler(OSError)
    def without_the_paths(request: Request, error: Exception) -> Response:
        print_once(str(error))
        return JSONResponse({"detail": FAULT}, 500)

    return app


def page_app(site: SiteFolder, printed_token: str, review: Review | None = None) -> FastAPI:
    """The page of a site's requests or, with `review`, of its doubtful labels."""
    app = _protected_app()
    service = Service(site, review)
    with site.reading() as db:
        key = site_key(db)

    def is_printed(token: str) -> bool:
        return secrets.compare_digest(token.encode(), printed_token.encode())

    def holder(token: str) -> str | None:
        if is_printed(token):
            return annotators.printed_for(site, token)
        return annotators.holder(site, token)

    def annotator(token: str = "") -> str:
        if (name := holder(token)) is None:
            raise Refused(403, NO_ENTRY)
        return name

    def seated(
        who: Annotated[str, Depends(annotator)], tab: Annotated[str, Query(max_length=100)] = ""
    ) -> Seat:
        return Seat(who, tab)

    @app.get("/")
    def page(token: str = "") -> Response:
        return _static("refused.html", 403) if holder(token) is None else _static("page.html")

    @app.get("/static/{name}")
    def static(name: str) -> Response:
        return _static(name)

    @app.get("/api/setup")
    def setup(who: Annotated[str, Depends(annotator)], token: str = "") -> dict[str, Any]:
        return {
            "site": service.site.config.name,
            "key": key,
            "who": who,
            "review": service.view.is_review,
            "heat": service.has_heat_maps,
            "token": annotators.tab_token(site, who) if is_printed(token) else None,
            "now": sitting.clock(),
        }

    @app.post("/api/answers")
    def exchange(
        sent: Exchange, request: Request, seat: Annotated[Seat, Depends(seated)]
    ) -> dict[str, Any]:
        # A script cannot read these cookies. See static/keeper.js.
        kept = {name: text for name, text in request.cookies.items() if name.startswith(f"{key}_")}
        return service.exchange(seat, sent) | {"cookies": kept}

    @app.post("/api/leave")
    def leave(seat: Annotated[Seat, Depends(seated)]) -> None:
        service.desk.leave(seat)

    @app.post("/api/grid")
    def grid(wanted: GridWanted, seat: Annotated[Seat, Depends(seated)]) -> dict[str, list[str]]:
        return {"images": service.grid(seat, wanted.size, wanted.without)}

    @app.post("/api/guesses")
    def guesses(wanted: GuessesWanted, who: Annotated[str, Depends(annotator)]) -> dict[str, Any]:
        found = service.guesses(who, wanted.images)
        return {"guesses": {image: guess and guess._asdict() for image, guess in found.items()}}

    @app.get("/api/heat/{image}")
    def heat(image: str, who: Annotated[str, Depends(annotator)]) -> Response:
        return pictures.heat(service.heat_map(who, image))

    @app.get("/api/image/{image}")
    def picture(
        image: str,
        who: Annotated[str, Depends(annotator)],
        original: bool = False,
        side: Side = SCREEN_SIDE,
    ) -> Response:
        service.guard(who, image)
        return pictures.png(service.site, image, None if original else side)

    @app.get("/api/depth/{image}")
    def depth(
        image: str,
        who: Annotated[str, Depends(annotator)],
        original: bool = False,
        side: Side = SCREEN_SIDE,
    ) -> Response:
        service.guard(who, image)
        return pictures.depth(service.site, image, None if original else side)

    @app.get("/api/example/{number}", dependencies=[Depends(annotator)])
    def example(number: int, name: str = "") -> Response:
        paths = guide.examples(service.site.config, name)
        if number not in range(len(paths)):
            raise HTTPException(404)
        return Response(guide.example_png(service.site, paths[number]), media_type="image/png")

    return app
