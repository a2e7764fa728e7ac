"""Who may use the page, where it listens, and what its links and errors say."""

import re
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest
import uvicorn
from fastapi.testclient import TestClient
from pages import image_id, numbered_site
from sites import cli, edit_config, labels

from frugalfed.client.page import annotators
from frugalfed.client.page.app import STATIC, page_app
from frugalfed.client.site.folder import SiteFolder


@pytest.fixture
def web():
    """A client with the printed link's token. Of three images, the last was not requested."""
    numbered_site(3, requested=2)
    site = SiteFolder(Path("site"))
    with annotators.printed_token(site, "Reader 1", "http://127.0.0.1:9000") as token:
        client = TestClient(page_app(site, token))
        client.params = {"token": token}
        yield client


@pytest.fixture
def served(monkeypatch):
    """`site label` returns where it would begin to serve, and leaves its app here."""
    apps = []
    monkeypatch.setattr(uvicorn.Server, "run", lambda self, _: apps.append(self.config.app))
    numbered_site(1)
    return apps


def test_only_a_token_opens_anything_and_only_requested_images(web):
    asked, private = image_id("0.png"), image_id("2.png")
    stranger = TestClient(web.app)
    for path in ("/", "/api/setup", f"/api/image/{asked}"):
        assert [stranger.get(path, params=p).status_code for p in ({}, {"token": "é"})] == [403] * 2
        assert web.get(path).status_code == 200
    for path in (f"/api/depth/{asked}", f"/api/heat/{asked}", "/api/example/0"):
        assert stranger.get(path).status_code == 403
    for path in ("answers", "grid", "guesses", "leave"):
        assert stranger.post(f"/api/{path}", json={}).status_code == 403
    for path in ("image", "depth", "heat"):
        assert web.get(f"/api/{path}/{private}").status_code == 404
    wrong = [{"image": asked, "label": "z"}, {"image": private, "label": "a"}]
    assert len(web.post("/api/answers", json={"changes": wrong}).json()["refused"]) == 2
    assert labels() == {}


def test_every_script_that_the_page_imports_is_served(web):
    waiting, seen = ["page.js"], set()
    while waiting:
        seen.add(script := waiting.pop())
        reply = web.get(f"/static/{script}")
        assert reply.status_code == 200, script
        waiting += set(re.findall(r'from "\./(.+?)"', reply.text)) - seen
    assert seen == {name for name in STATIC if name.endswith(".js")}


def test_revoking_ends_a_printed_link_that_was_never_opened(web):
    assert cli("site", "invite", "site") == "Reader 1\n"
    cli("site", "revoke", "site", "Reader 1")
    answer = {"image": image_id("0.png"), "label": "a"}
    assert web.post("/api/answers", json={"changes": [answer]}).status_code == 403
    assert labels() == {}


def test_a_tab_token_ends_when_it_is_revoked_or_left_unused(monkeypatch):
    numbered_site(1)
    site = SiteFolder(Path("site"))
    revoked, unused = annotators.tab_token(site, "A"), annotators.tab_token(site, "B")
    cli("site", "revoke", "site", "A")
    assert [annotators.holder(site, token) for token in (revoked, unused)] == [None, "B"]
    monkeypatch.setattr(annotators, "TAB_LIFE", timedelta(0))
    assert annotators.holder(site, unused) is None


@pytest.mark.parametrize("missing", ["site-images", "site/site.yaml", "site/labels.sqlite"])
def test_a_path_is_named_in_the_terminal_and_not_on_the_page(web, missing, capsys):
    image = image_id("0.png")
    Path(missing).rename("away")
    replies = [web.get(f"/api/image/{image}") for _ in range(2)]
    Path("away").rename(missing)
    assert replies[0].status_code == 500
    assert "/" not in replies[0].text
    assert capsys.readouterr().err.count(str(Path(missing).absolute())) == 1


def test_an_invitation_has_the_address_of_the_page(served):
    assert cli("site", "invite", "site", "A").startswith("http://127.0.0.1:8765/?token=")
    printed = cli("site", "label", "site", "--port", 0).split(" at ")[1].partition("?")[0]
    invitation = cli("site", "invite", "site", "A")
    assert invitation.startswith(f"{printed}?token=")
    assert "only on this machine" in invitation
    pasted = cli("site", "invite", "site", "A", "--url", "https://ward.example:1/page/?token=mine")
    assert pasted.partition("=")[0] == "https://ward.example:1/page/?token"
    assert "mine" not in pasted
    assert "is no address" in cli("site", "invite", "site", "A", "--url", "ward:1", status=2)


def test_other_addresses_need_tls_and_links_have_the_certified_name(served):
    everywhere = ("site", "label", "site", "--listen", "0.0.0.0:0")
    assert "--cert and --key" in cli(*everywhere, status=2)
    certificate = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ward "
        "-addext subjectAltName=DNS:localhost,DNS:ward.example -keyout key.pem -out cert.pem"
    )
    subprocess.run(["openssl", *certificate.split()], check=True, capture_output=True)
    assert " https://ward.example:" in cli(*everywhere, "--cert", "cert.pem", "--key", "key.pem")
    assert cli("site", "invite", "site", "A").startswith("https://ward.example:")


def test_in_a_container_the_page_answers_only_to_the_name_of_loopback(served):
    flags = ("--port", 0, "--in-container", "--url", "http://127.0.0.1:9000")
    assert " at http://127.0.0.1:9000/?token=" in cli("site", "label", "site", *flags)
    hosts = ("127.0.0.1:9000", "localhost:9000", "ward.example:9000")
    replies = [TestClient(served[0], f"http://{host}").get("/static/page.css") for host in hosts]
    assert [reply.status_code for reply in replies] == [200, 200, 400]


@pytest.mark.parametrize(
    ("guide", "message"),
    [("{d: {note: x}}", "d is no class"), ("{a: {examples: [no.png]}}", "no.png cannot be read")],
)
def test_a_mistake_in_the_guide_is_named_at_the_start(served, guide, message):
    edit_config("guide: {}", f"guide: {guide}")
    assert message in cli("site", "label", "site", "--port", 0, status=2)
