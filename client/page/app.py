"""The labelling page's server. Every route but the page's own files needs a token."""

import secrets
import threading
import time
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from frugalfed.client.page import annotators
from frugalfed.client.site import cache
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.scan import scan
from frugalfed.client.store import answers, requests
from frugalfed.core.errors import FrugalfedError
from frugalfed.data.images import as_png

SOURCE = "page"
SCREEN_SIDE = 1600  # until someone zooms, which loads the original
HOLD_SECONDS = 600  # for which an image on one person's screen is offered to others last
NO_ENTRY = "This link is wrong or has been revoked. Ask for a new one."
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
STATIC = {"page.html": "text/html", "page.js": "text/javascript", "page.css": "text/css"}


class Given(BaseModel):
    image: str
    label: str | None  # None is "cannot tell"
    saw_guess: bool = False


class _Desk:
    """Hands out open requests, so that two people seldom get the same image."""

    def __init__(self, site: SiteFolder) -> None:
        self._site, self._lock = site, threading.Lock()
        self._shown: dict[str, tuple[str, float]] = {}

    def state(self, who: str, prefer: str | None = None) -> dict[str, Any]:
        with self._site.reading() as db:
            waiting = list(requests.open_requests(db))
            done, last = requests.ended_beside_open(db), answers.last_answer(db, who, SOURCE)
        with self._lock:
            prefer = prefer or self._shown.pop(who, (None, 0))[0]
            taken = {
                key for key, at in self._shown.values() if time.monotonic() - at < HOLD_SECONDS
            }
            image = min(waiting, key=lambda key: (key != prefer, key in taken), default=None)
            if image is not None:
                self._shown[who] = image, time.monotonic()
        return {
            "site": self._site.config.name,
            "who": who,
            "classes": self._site.config.classes,
            "image": image,
            "done": done,
            "total": done + len(waiting),
            "last": last and {"label": last[2]},
        }


def page_app(site: SiteFolder, own_token: str, own_name: str) -> FastAPI:
    app, desk = FastAPI(openapi_url=None), _Desk(site)

    def annotator(token: str = "") -> str:
        if secrets.compare_digest(token.encode(), own_token.encode()):
            return own_name
        if (name := annotators.holder(site, token)) is None:
            raise HTTPException(403, NO_ENTRY)
        return name

    def guess_for(image: str) -> str | None:
        """Also the guard that keeps annotators to the images that were requested."""
        with site.reading() as db:
            if (pick := requests.latest_pick(db, image)) is None:
                raise HTTPException(404, "No label was requested for this image.")
        if not pick.probabilities:
            return None
        return f"{pick.guess} ({max(pick.probabilities.values()):.0%})"

    def static(name: str) -> Response:
        if name not in STATIC:
            raise HTTPException(404)
        content = (files("frugalfed.client.page") / "static" / name).read_bytes()
        return Response(content, media_type=STATIC[name])

    @app.middleware("http")
    async def protect(
        request: Request, answer: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = await answer(request)
        response.headers.update(HEADERS)
        return response

    @app.exception_handler(FrugalfedError)
    def explain(request: Request, error: FrugalfedError) -> Response:
        return JSONResponse({"detail": str(error)}, 500)

    @app.get("/", dependencies=[Depends(annotator)])
    def page() -> Response:
        return static("page.html")

    app.get("/static/{name}")(static)

    @app.get("/api/state")
    def state(who: Annotated[str, Depends(annotator)]) -> dict[str, Any]:
        return desk.state(who)

    @app.post("/api/answer")
    def answer(given: Given, who: Annotated[str, Depends(annotator)]) -> dict[str, Any]:
        guess_for(given.image)
        if given.label not in (None, *site.config.classes):
            raise HTTPException(400, "That is no class of this site. Reload the page.")
        source = f"{SOURCE}, after the model's guess" if given.saw_guess else SOURCE
        with site.writing() as db:
            answers.record(db, answers.Answer(given.image, given.label, who, source))
        return desk.state(who)

    @app.post("/api/undo")
    def undo(who: Annotated[str, Depends(annotator)]) -> dict[str, Any]:
        with site.writing() as db:
            image = answers.undo(db, who, SOURCE)
        return desk.state(who, prefer=image)

    @app.get("/api/guess/{image}", dependencies=[Depends(annotator)])
    def guess(image: str) -> dict[str, str | None]:
        return {"guess": guess_for(image)}

    @app.get("/api/image/{image}", dependencies=[Depends(annotator)])
    def picture(image: str, original: bool = False) -> Response:
        guess_for(image)
        if (found := cache.original(site, image)) is None:
            scan(site)  # it has moved, or its request ends as gone
            found = cache.original(site, image)
        if found is None:
            raise HTTPException(404, "This image has gone.")
        return Response(as_png(found, None if original else SCREEN_SIDE), media_type="image/png")

    return app
