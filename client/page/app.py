"""The labelling page's routes. Every one but the page's own files needs a token."""

from functools import partial
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field

from frugalfed.client.page import annotators, guide, pictures, sitting
from frugalfed.client.page.desk import Seat
from frugalfed.client.page.guard import Refused, guarded_app, is_token, static_file, static_files
from frugalfed.client.page.pictures import Wanted
from frugalfed.client.page.review import Review
from frugalfed.client.page.service import Exchange, GridWanted, Service
from frugalfed.client.page.viewing import Viewing
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store.annotators import site_key
from frugalfed.core.windows import WINDOWS

NO_ENTRY = (
    "This link has ended or has been revoked. Ask for a new one, "
    "or open the link that `frugalfed site label` printed last."
)
STATIC = static_files("frugalfed.client.page")
WINDOW_NAMES = {
    "soft": "Soft tissue",
    "lung": "Lung",
    "bone": "Bone",
    "brain": "Brain",
    "liver": "Liver",
}


class GuessesWanted(BaseModel):
    images: Annotated[list[str], Field(max_length=100)]
    finding: str | None = None  # that the grid asks for


def page_app(site: SiteFolder, printed_token: str, review: Review | None = None) -> FastAPI:
    """The page of a site's requests or, with `review`, of its doubtful labels."""
    app = guarded_app()
    service = Service(site, review)
    viewing = Viewing(lambda: service.site)
    with site.reading() as db:
        key = site_key(db)

    def holder(token: str) -> str | None:
        if is_token(token, printed_token):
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
        if holder(token) is None:
            return static_file(STATIC, "refused.html", 403)
        return static_file(STATIC, "page.html")

    @app.get("/static/{name}")
    def static(name: str) -> Response:
        return static_file(STATIC, name)

    @app.get("/api/setup")
    def setup(who: Annotated[str, Depends(annotator)], token: str = "") -> dict[str, Any]:
        return {
            "site": service.site.config.name,
            "key": key,
            "who": who,
            "review": service.view.is_review,
            "findings": service.site.config.findings,
            "cases": service.has_cases,
            "windows": [
                {"name": name, "level": WINDOWS[window][0], "width": WINDOWS[window][1]}
                for window, name in WINDOW_NAMES.items()
            ],
            "heat": service.has_heat_maps,
            "token": annotators.tab_token(site, who) if is_token(token, printed_token) else None,
            "now": sitting.clock(),
        }

    @app.post("/api/answers")
    def exchange(
        sent: Exchange, request: Request, seat: Annotated[Seat, Depends(seated)]
    ) -> dict[str, Any]:
        viewing.tidy()
        # A script cannot read these cookies. See static/keeper.js.
        kept = {name: text for name, text in request.cookies.items() if name.startswith(f"{key}_")}
        return service.exchange(seat, sent) | {"cookies": kept}

    @app.post("/api/leave")
    def leave(seat: Annotated[Seat, Depends(seated)]) -> None:
        service.desk.leave(seat)

    @app.post("/api/grid")
    def grid(wanted: GridWanted, seat: Annotated[Seat, Depends(seated)]) -> dict[str, Any]:
        return service.next_grid(seat, wanted)

    @app.post("/api/guesses")
    def guesses(wanted: GuessesWanted, who: Annotated[str, Depends(annotator)]) -> dict[str, Any]:
        found = service.guesses(who, wanted.images, wanted.finding)
        return {"guesses": {image: guess and guess._asdict() for image, guess in found.items()}}

    @app.get("/api/heat/{image}")
    def heat(image: str, who: Annotated[str, Depends(annotator)]) -> Response:
        return pictures.heat(service.heat_map(who, image))

    @app.get("/api/image/{image}")
    def picture(
        image: str, seat: Annotated[Seat, Depends(seated)], wanted: Annotated[Wanted, Query()]
    ) -> Response:
        service.guard(seat.who, image)
        return viewing.with_case(image, partial(pictures.png, viewing, seat, wanted=wanted))

    @app.get("/api/depth/{image}")
    def depth(
        image: str, seat: Annotated[Seat, Depends(seated)], wanted: Annotated[Wanted, Query()]
    ) -> Response:
        service.guard(seat.who, image)
        return viewing.with_case(image, partial(pictures.depth, viewing, seat, wanted=wanted))

    @app.get("/api/example/{number}", dependencies=[Depends(annotator)])
    def example(number: int, name: str = "") -> Response:
        paths = guide.examples(service.site.config, name)
        if number not in range(len(paths)):
            raise HTTPException(404)
        return Response(guide.example_png(service.site, paths[number]), media_type="image/png")

    return app
