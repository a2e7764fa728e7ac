"""What guards a page that frugalfed serves: tokens, headers, and errors that say little."""

import secrets
import sys
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePath

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from frugalfed.core.errors import FrugalfedError

FAULT = "There is a problem with the files behind this page. Whoever runs it can see what it is."
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}


class Refused(Exception):
    """Its text is for the person at the page."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def new_token() -> str:
    return secrets.token_urlsafe(24)


def is_token(given: str, token: str) -> bool:
    return secrets.compare_digest(given.encode(), token.encode())


def static_files(package: str) -> dict[str, Traversable]:
    """What a package's folder `static` holds, by name."""
    return {each.name: each for each in (files(package) / "static").iterdir()}


def static_file(static: Mapping[str, Traversable], name: str, status: int = 200) -> Response:
    if name not in static or (media_type := MEDIA_TYPES.get(PurePath(name).suffix)) is None:
        raise HTTPException(404)
    return Response(static[name].read_bytes(), status, media_type=media_type)


def guarded_app() -> FastAPI:
    """An app whose pages load nothing from elsewhere, and whose errors name no path."""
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
