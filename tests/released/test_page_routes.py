"""The labelling page's routes of 0.1.0 keep their paths, parameters and fields."""

import io
from pathlib import Path

import pytest
from pages import image_id, numbered_site
from PIL import Image
from sites import history, labels, make_site, request
from starlette.testclient import TestClient

from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.page import page_app

TOKEN = {"token": "secret"}


def client():
    return TestClient(page_app(SiteFolder(Path("site")), "secret", "Reader 1"))


def test_state_guess_answer_and_undo():
    numbered_site(2, probabilities={"a": 0.09, "c": 0.91})
    web, first, second = client(), image_id("0.png"), image_id("1.png")
    start = {"site": "site", "who": "Reader 1", "classes": ["a", "b", "c"], "total": 2}
    start |= {"image": first, "done": 0, "last": None}
    assert web.get("/api/state", params=TOKEN).json() == start

    def post(route, **body):
        return web.post(f"/api/{route}", params=TOKEN, json=body or None).json()

    one = start | {"image": second, "done": 1, "last": {"label": "a"}}
    assert post("answer", image=first, label="a", saw_guess=True) == one
    two = start | {"image": None, "done": 2, "last": {"label": None}}
    assert post("answer", image=second, label=None) == two
    assert [source for _, _, source, _ in history()] == ["page, after the model's guess", "page"]
    assert web.get(f"/api/guess/{first}", params=TOKEN).json() == {"guess": "c (91%)"}
    assert post("undo") == one
    assert post("answer", image=first, label="a") == one  # as after a lost reply
    assert (post("undo"), labels()) == (start, {})


def test_the_image_is_a_png_that_is_reduced_unless_the_original_is_asked_for():
    Path("site-images").mkdir()
    Image.new("L", (3200, 20)).save("site-images/x.jpg")
    make_site([])
    request(["x.jpg"])
    for more, size in (({}, (1600, 10)), ({"original": 1}, (3200, 20))):
        reply = client().get(f"/api/image/{image_id('x.jpg')}", params=TOKEN | more)
        assert reply.headers["content-type"] == "image/png"
        assert Image.open(io.BytesIO(reply.content)).size == size


@pytest.mark.parametrize(
    ("path", "token", "status", "kind"),
    [
        ("/", "secret", 200, "text/html"),
        ("/static/page.html", "", 200, "text/html"),
        ("/static/page.js", "", 200, "text/javascript"),
        ("/static/page.css", "", 200, "text/css"),
        ("/static/app.py", "", 404, "application/json"),
        ("/api/state", "wrong", 403, "application/json"),
        ("/api/image/unknown", "secret", 404, "application/json"),
    ],
)
def test_files_and_refusals(path, token, status, kind):
    numbered_site(1)
    reply = client().get(path, params={"token": token})
    assert (reply.status_code, reply.headers["content-type"].split(";")[0]) == (status, kind)
    assert status == 200 or isinstance(reply.json()["detail"], str)
