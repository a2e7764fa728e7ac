"""Sites whose images can be told apart on screen, the page's server, and a person's actions."""

import json
import re
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import uvicorn
from kit import COMMAND
from PIL import Image
from playwright.sync_api import expect
from pydicom import Dataset, uid
from sites import cli, request
from starlette.requests import Request

from frugalfed.client.page import annotators
from frugalfed.client.page.app import page_app
from frugalfed.client.site.folder import SiteFolder
from frugalfed.data.images import content_id

NARROWEST = 16
PHONE = {"width": 390, "height": 720}
SEVEN = (
    "actinic_keratosis,basal cell carcinoma,benign keratosis,dermatofibroma,melanoma,nevus,"
    "vascular lesion"
)
# The controls that are too small, off the screen or unnamed, and the words that are split.
FAULTS = """() => {
  const controls = [...document.querySelectorAll("button, input")].filter(c => c.checkVisibility());
  const faults = controls.filter((control) => {
    const { width, height, left, top, right, bottom } = control.getBoundingClientRect();
    const corners = [[left + 4, top + 4], [right - 4, bottom - 4]];
    const seen = corners.every((at) => control.contains(document.elementFromPoint(...at)));
    const name = control.ariaLabel || control.labels[0]?.innerText || control.innerText;
    return width < 44 || height < 44 || !seen || !name;
  }).map((control) => control.outerHTML);
  const texts = document.createTreeWalker(document.querySelector("aside"), NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/\\p{L}+/gu)) {
      const range = new Range();
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (range.getClientRects().length > 1) faults.push(word[0]);
    }
  }
  return faults;
}"""


def name(number):
    return f"{number}.png"


def numbered_site(count, requested=None, classes="a,b,c", colour=None, findings=False, **asked):
    """Image n is NARROWEST + n pixels wide. The first `requested` are asked for, in order."""
    Path("site-images").mkdir()
    for number in range(count):
        fill = colour(number) if colour else (number, 100, 100)
        Image.new("RGB", (NARROWEST + number, 16), fill).save(f"site-images/{name(number)}")
    cli(
        "site",
        "init",
        "site",
        "--images",
        "site-images",
        "--findings" if findings else "--classes",
        classes,
    )
    request([name(number) for number in range(count)][:requested], **asked)


def put_ct(path, values, window=None):
    """A CT slice with these Hounsfield units, and perhaps a level and width of its own."""
    file = Dataset()
    file.SOPClassUID = uid.CTImageStorage
    file.Modality = "CT"
    file.set_pixel_data(np.int16(values) + np.int16(1024), "MONOCHROME2", 16)
    file.RescaleSlope, file.RescaleIntercept = 1, -1024
    if window:
        file.WindowCenter, file.WindowWidth = window
    Path("site-images").mkdir(exist_ok=True)
    file.save_as(f"site-images/{path}", enforce_file_format=True)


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


class Network:
    """Stands between the browser and the page's app, and fails as it is told to."""

    def __init__(self):
        self.blocked = []  # requests whose address holds one of these do not arrive
        self.replies_to_lose = 0  # of saves, which do arrive
        self.lost = []  # the query and body of each of those

    def before(self, app):
        async def failing(scope, receive, send):
            address = f"{scope['path']}?{scope['query_string'].decode()}"
            if any(part in address for part in self.blocked):
                return await _break_off(send)
            if not (self.replies_to_lose and scope["path"] == "/api/answers"):
                return await app(scope, receive, send)
            body = await Request(scope, receive).body()
            lose = bool(json.loads(body)["changes"]) and self.replies_to_lose > 0
            self.replies_to_lose -= lose
            unread = [{"type": "http.request", "body": body}]

            async def again():
                return unread.pop() if unread else await receive()

            await app(scope, again, _nowhere if lose else send)
            if lose:
                self.lost.append((scope["query_string"].decode(), json.loads(body)))
                await _break_off(send)
            return None

        return failing


async def _nowhere(message):
    pass


async def _break_off(send):
    headers = [(b"content-length", b"9")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})


class Server:
    """The same app on a thread, which starts much sooner. A restart keeps only the port."""

    def __init__(self):
        self.port = 0
        self.running = False
        self.network = Network()

    def start(self, new_port=False, review=None):
        site = SiteFolder(Path("site"))
        listener = socket.create_server(("127.0.0.1", 0 if new_port else self.port))
        self.port = listener.getsockname()[1]
        self.address = f"http://127.0.0.1:{self.port}"
        self._links = ExitStack()
        printed = annotators.printed_token(site, "Reader 1", self.address)
        self.token = self._links.enter_context(printed)
        self.link = f"{self.address}/?token={self.token}"
        app = self.network.before(page_app(site, self.token, review))
        config = uvicorn.Config(app, log_config=None, lifespan="off", ws="none")
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)
        self._thread.start()
        self.running = True
        while not self._server.started:
            self._thread.join(0.005)
        return self

    def stop(self):
        if self.running:
            self.running = False
            self._server.should_exit = True
            self._thread.join()
            self._links.close()

    def invite(self, who="Reader 2"):
        return cli("site", "invite", "site", who, "--url", self.address).strip()


def settle(page):
    """Waits until the image is on screen and all is saved, or the page has said why not.

    Then it takes a glance, since the page ignores a press that comes sooner than a person's could.
    """
    page.evaluate(
        """async () => {
          const pause = (time) => new Promise((resolve) => setTimeout(resolve, time));
          const pace = await import("/static/pace.js");
          await pause(75);
          for (let tries = 0; document.body.ariaBusy !== "false" || pace.isNew(); tries++) {
            if (tries > 1500) throw new Error("The page stays busy");
            await pause(20);
          }
        }"""
    )


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def press_at(page, *timed):
    """Presses keys that are stamped with times, in milliseconds, however busy the machine is."""
    page.evaluate(
        """(timed) => {
          const start = performance.now();
          for (const [after, key] of timed) {
            const event = new KeyboardEvent("keydown", { key, bubbles: true, cancelable: true });
            Object.defineProperty(event, "timeStamp", { value: start + after });
            document.activeElement.dispatchEvent(event);
          }
        }""",
        [list(each) for each in timed],
    )
    settle(page)


def hear(page):
    """Has the page ask the site at once, and waits until it has dealt with the outcome."""
    page.evaluate(
        """async () => {
          const original = window.fetch;
          let exchanges = 0; // the second starts only when the first is over
          window.fetch = (url, options) => {
            exchanges += /^api.(answers|setup)/.test(url);
            return original.call(window, url, options);
          };
          while (exchanges < 2) {
            dispatchEvent(new Event("online"));
            await new Promise((resolve) => setTimeout(resolve, 20));
          }
          window.fetch = original;
        }"""
    )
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
    """The numbers of the tiles that can be chosen."""
    settle(page)
    tiles = page.locator("#tiles button:enabled img:visible")
    widths = tiles.evaluate_all("all => all.map(each => each.naturalWidth)")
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
