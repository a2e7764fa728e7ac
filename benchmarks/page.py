"""From a key to the next image on the labelling page: python benchmarks/page.py

Chromium adds 200 ms to every request, and reports when each image is first drawn.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image
from playwright.sync_api import Browser, sync_playwright

from frugalfed.client.pick import Pick
from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.scan import scan
from frugalfed.client.store import files, requests

LATENCY_MS, TARGET_MS = 200, 50
# The images' size, the number of keys, and the milliseconds between two of them.
CASES = (((600, 450), 30, 400), ((3000, 2000), 20, 900))
FIRST_LOOK_MS = 2000
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

WATCH = """() => {
  let pressed;
  window.waits = [];
  addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
  const mark = () => document.getElementById("picture").setAttribute("elementtiming", "next");
  new MutationObserver(mark).observe(document.getElementById("frame"), { childList: true });
  new PerformanceObserver((list) => {
    for (const drawn of list.getEntries()) waits.push(drawn.renderTime - pressed);
  }).observe({ type: "element" });
}"""
# What a page waits for if it fetches nothing ahead: a reply, and then an image.
IN_TURN = """async () => {
  const started = performance.now();
  const body = "{}";
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body };
  const { next: [image] } = await (await fetch(`api/answers${location.search}`, post)).json();
  await (await fetch(`api/image/${image}${location.search}`)).blob();
  return performance.now() - started;
}"""


def make_site(root: Path, size: tuple[int, int], count: int) -> Path:
    (root / "images").mkdir()
    shape = (size[1] // 8, size[0] // 8, 3)
    texture = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    for index in range(count):
        picture = Image.fromarray(np.roll(texture, index, axis=0))
        picture.resize(size, Image.Resampling.BILINEAR).save(root / "images" / f"{index}.jpg")
    config = SiteConfig(name="bench", images=str(root / "images"), classes=("a", "b"))
    scan(site := SiteFolder.create(root / "site", config))
    with site.writing() as db:
        picks = [Pick(image, rank=rank) for rank, image in enumerate(sorted(files.present(db)))]
        requests.open_batch(db, "bench", 1, "random", picks)
    return site.path


def measure(browser: Browser, site: Path, keys: int, pause: int) -> tuple[list[float], float]:
    """The wait after each key, and the wait without fetching ahead, in milliseconds."""
    command = [sys.executable, "-m", "frugalfed", "site", "label", str(site), "--port", "0"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        browser.new_context() as context,
    ):
        try:
            page = context.new_page()
            network = context.new_cdp_session(page)
            network.send("Network.enable")
            unlimited = {"offline": False, "downloadThroughput": -1, "uploadThroughput": -1}
            network.send("Network.emulateNetworkConditions", {"latency": LATENCY_MS, **unlimited})
            page.goto(re.findall(r"http\S+", server.stdout.readline())[0])
            page.wait_for_selector("#picture")
            page.wait_for_timeout(FIRST_LOOK_MS)
            page.evaluate(WATCH)
            for count in range(1, keys + 1):
                page.keyboard.press("1")
                page.wait_for_function(f"() => waits.length >= {count}", polling=50)
                page.wait_for_timeout(pause)
            return page.evaluate("waits"), median(page.evaluate(IN_TURN) for _ in range(3))
        finally:
            server.kill()


def main() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        for size, keys, pause in CASES:
            with tempfile.TemporaryDirectory() as root:
                site = make_site(Path(root), size, keys + 4)
                waits, in_turn = measure(browser, site, keys, pause)
            print(
                f"{size[0]}x{size[1]} px: {median(waits):.0f} ms ({min(waits):.0f} to "
                f"{max(waits):.0f}); {sum(wait <= TARGET_MS for wait in waits)} of {len(waits)} "
                f"within {TARGET_MS} ms. Fetching in turn takes {in_turn:.0f} ms, "
                f"{in_turn / median(waits):.0f} times as long.",
                flush=True,
            )


if __name__ == "__main__":
    main()
