"""Sites whose images can be told apart on screen, the page's server, and a person's actions."""

import re
import socket
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import httpx
import uvicorn
from kit import COMMAND
from PIL import Image
from playwright.sync_api import expect
from sites import cli, make_site, request

from frugalfed.client.page import annotators
from frugalfed.client.page.app import page_app
from frugalfed.client.site.folder import SiteFolder
from frugalfed.data.images import content_id

NARROWEST = 16
PHONE = {"viewport": {"width": 390, "height": 720}, "has_touch": True, "is_mobile": True}
SEVEN = (
    "actinic_keratosis,basal cell carcinoma,benign keratosis,dermatofibroma,melanoma,nevus,"
    "vascular lesion"
)


def name(number):
    return f"{number}.png"


def numbered_site(count, requested=None, classes="a,b,c", colour=None, **asked):
    """Image n is NARROWEST + n pixels wide. The first `requested` are asked for, in order."""
    Path("site-images").mkdir()
    for number in range(count):
        fill = colour(number) if colour else (number, 100, 100)
        Image.new("RGB", (NARROWEST + number, 16), fill).save(f"site-images/{name(number)}")
    make_site([], classes=classes)
    request([name(number) for number in range(count)][:requested], **asked)


def image_id(path):
    return content_id(Path("site-images", path).read_bytes())


@contextmanager
def command(*flags, port=0):
    """The real command's process, and the link that it prints."""
    words = [*COMMAND, "site", "label", "site", "--port", str(port), "--name", "Reader 1", *flags]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"http\S+", process.stdout.readline())[0]
        finally:
            process.kill()


class Server:
    """The same app on a thread, which starts much sooner. A restart keeps only the port."""

    port, running = 0, False

    def start(self):
        self.token = annotators.new_token()
        app = page_app(SiteFolder(Path("site")), self.token, "Reader 1")
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self.address = f"http://127.0.0.1:{self.port}"
        self.link = f"{self.address}/?token={self.token}"
        self._server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, lifespan="off", ws="none")
        )
        self._thread = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)
        self._thread.start()
        self.running = True
        httpx.get(f"{self.address}/static/page.css", trust_env=False, verify=False, timeout=30)
        return self

    def stop(self):
        if self.running:
            self._server.should_exit, self.running = True, False
            self._thread.join()

    def invite(self, who="Reader 2"):
        return cli("site", "invite", "site", who, "--url", self.address).strip()

    def client(self):
        token = {"token": self.token}
        return httpx.Client(base_url=self.address, params=token, trust_env=False, timeout=30)

    __enter__ = start

    def __exit__(self, *error):
        self.stop()


def settle(page):
    """Waits until the image is on screen and all is saved, or the page has said why not."""
    page.evaluate(
        """() => new Promise((resolve, reject) => {
          const check = () => document.body.ariaBusy === "false" && resolve();
          new MutationObserver(check).observe(document.body, { attributes: true });
          setTimeout(reject, 30000, new Error("The page stays busy"));
          check();
        })"""
    )


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def saved(page):
    expect(page.locator("#saving")).to_have_text("All saved")


def on_screen(page):
    """The number of the single image that can be seen, or None."""
    width = page.evaluate(
        "() => { const it = document.getElementById('picture');"
        "return it.checkVisibility() ? it.naturalWidth : null }"
    )
    return width and width - NARROWEST


def in_grid(page):
    expect(page.locator("#tiles img")).to_have_count(page.locator("#tiles button").count())
    widths = page.locator("#tiles img:visible").evaluate_all("all => all.map(i => i.naturalWidth)")
    return [width - NARROWEST for width in widths]


def fetched_ahead(page, count):
    """Waits until the page, by itself, has the first images ready."""
    page.evaluate(
        """async (images) => {
          const { ready } = await import("/static/pictures.js");
          for (let tries = 0; !images.every(ready); tries++) {
            if (tries > 1000) throw new Error("They were not fetched ahead");
            await new Promise((resolve) => setTimeout(resolve, 30));
          }
        }""",
        [image_id(name(number)) for number in range(count)],
    )


def lose_reply(page, lost=None):
    """The next save reaches the site, and its reply does not come back. `lost` gets its request."""
    pending = [True]

    def handle(route):
        if not (pending and route.request.post_data_json["changes"]):
            return route.fallback()
        pending.clear()
        with httpx.Client(trust_env=False, verify=False, timeout=30) as web:
            try:
                web.post(route.request.url, json=route.request.post_data_json)
            except httpx.TransportError:  # the server is stopped
                return route.abort()
        if lost is not None:
            lost.append((route.request.url, route.request.post_data_json))
        return route.abort()

    page.route("**/api/answers*", handle)
