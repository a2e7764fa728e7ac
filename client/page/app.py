"""The labelling page's routes. Every one but the page's own files needs a token."""

import secrets
from collections.abc import Awaitable, Callable
from importlib.resources import files
from pathlib import PurePath
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from frugalfed.client.page import annotators, pictures, sitting
from frugalfed.client.page.pictures import SCREEN_SIDE
from frugalfed.client.page.service import Service
from frugalfed.client.page.sitting import Change, Id, Refused
from frugalfed.client.site.folder import SiteFolder
from frugalfed.core.errors import FrugalfedError
from frugalfed.data.images import Unreadable

NO_ENTRY = (
    "This link has ended or has been revoked. Ask for a new one, "
    "or open the link that `frugalfed site label` printed last."
)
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


class Exchange(BaseModel):
    changes: list[Change]
    showing: list[Id]
    ahead: list[Id] = []  # what the browser means to show next
    since: Annotated[int, Field(ge=0, lt=2**63)]  # from the last reply, or 0


class GridWanted(BaseModel):
    size: Annotated[int, Field(ge=1, le=100)]
    without: list[str]


def _static(name: str, status: int = 200) -> Response:
    if name not in STATIC or (media_type := MEDIA_TYPES.get(PurePath(name).suffix)) is None:
        raise HTTPException(404)
    return Response(STATIC[name].read_bytes(), status, media_type=media_type)


def _guide(site: SiteFolder) -> tuple[list[dict[str, Any]], list[list[bytes]]]:
    """Each class as the page describes it, and its example pictures."""
    config, described, examples = site.config, [], []
    for name in config.classes:
        parts = [part for key, part in config.guide.items() if config.class_named(key) == name]
        examples.append([pictures.example(site, path) for part in parts for path in part.examples])
        described.append(
            {
                "name": name,
                "aliases": config.aliases.get(name, ()),
                "note": "\n".join(part.note for part in parts if part.note),
                "examples": len(examples[-1]),
            }
        )
    return described, examples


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

    @app.exception_handler(Unreadable)
    def without_the_name(request: Request, error: Unreadable) -> Response:
        return JSONResponse({"detail": f"The file cannot be read: {error.reason}."}, 500)

    @app.exception_handler(FrugalfedError)
    def explain(request: Request, error: FrugalfedError) -> Response:
        return JSONResponse({"detail": str(error)}, 500)

    return app


def page_app(site: SiteFolder, own_token: str, own_name: str) -> FastAPI:
    app, service = _protected_app(), Service(site)
    described, examples = _guide(site)

    def is_own(token: str) -> bool:
        return secrets.compare_digest(token.encode(), own_token.encode())

    def holder(token: str) -> str | None:
        return own_name if is_own(token) else annotators.holder(site, token)

    def annotator(token: str = "") -> str:
        if (name := holder(token)) is None:
            raise Refused(403, NO_ENTRY)
        return name

    @app.get("/")
    def page(token: str = "") -> Response:
        return _static("refused.html", 403) if holder(token) is None else _static("page.html")

    @app.get("/static/{name}")
    def static(name: str) -> Response:
        return _static(name)

    @app.get("/api/setup")
    def setup(who: Annotated[str, Depends(annotator)], token: str = "") -> dict[str, Any]:
        return {
            "site": site.config.name,
            "who": who,
            "classes": described,
            "token": annotators.tab_token(site, who) if is_own(token) else None,
            "now": sitting.clock(),
        }

    @app.post("/api/answers")
    def exchange(sent: Exchange, who: Annotated[str, Depends(annotator)]) -> dict[str, Any]:
        return service.exchange(who, sent.changes, sent.showing, sent.since, sent.ahead)

    @app.post("/api/grid")
    def grid(wanted: GridWanted, who: Annotated[str, Depends(annotator)]) -> dict[str, list[str]]:
        return {"images": service.grid(who, wanted.size, wanted.without)}

    @app.get("/api/guess/{image}")
    def guess(image: str, who: Annotated[str, Depends(annotator)]) -> dict[str, str | None]:
        return {"guess": service.guess(who, image)}

    @app.get("/api/image/{image}", dependencies=[Depends(annotator)])
    def picture(
        image: str,
        original: bool = False,
        side: Annotated[int, Query(ge=1, le=2**16)] = SCREEN_SIDE,
    ) -> Response:
        service.requested(image)
        return pictures.png(site, image, None if original else side)

    @app.get("/api/depth/{image}", dependencies=[Depends(annotator)])
    def depth(image: str, original: bool = False) -> Response:
        service.requested(image)
        return pictures.depth(site, image, None if original else SCREEN_SIDE)

    @app.get("/api/example/{position}/{number}", dependencies=[Depends(annotator)])
    def example(position: int, number: int) -> Response:
        try:
            return Response(examples[position][number], media_type="image/png")
        except IndexError:
            raise HTTPException(404) from None

    return app
