"""Makes docs/pictures/ from the tutorial's practice run: python scripts/screenshots.py

It needs Chromium.
"""

import io
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

from frugalfed.cli.practice import SITES, _digits
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import requests

PICTURES = Path(__file__).parent.parent / "docs" / "pictures"
COMMAND = [sys.executable, "-m", "frugalfed"]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
WAITS = 3  # the status of a pilot that waits for labels
ANSWERED = 6  # before the picture is taken
GLANCE_MS = 400  # the page ignores a press that comes sooner than a person's could


def frugalfed(folder: Path, *words: str) -> None:
    status = subprocess.run([*COMMAND, *words], cwd=folder, stdout=subprocess.DEVNULL).returncode
    if status not in (0, WAITS):
        sys.exit(status)


def save(page: Page, name: str) -> None:
    """With a palette, which makes the file a third as large."""
    PICTURES.mkdir(exist_ok=True)
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture.quantize(dither=Image.Dither.NONE).save(PICTURES / name, optimize=True)


def picture_of_labelling(page: Page, site: Path) -> None:
    with SiteFolder(site).reading() as db:
        paths = requests.open_requests(db)
    truth = _digits()
    words = [*COMMAND, "site", "label", str(site), "--port", "0", "--name", "Reader 1"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            page.goto(re.findall(r"http\S+", server.stdout.readline())[0])
            for _ in range(ANSWERED):
                page.wait_for_selector("body[aria-busy=false]")
                page.wait_for_timeout(GLANCE_MS)
                shown = page.evaluate(
                    "import('/static/state.js').then(({ state }) => state.current)"
                )
                page.locator("#classes").get_by_text(truth[paths[shown]][1]).click()
            page.mouse.move(0, 0)
            expect(page.locator("#saving")).to_have_text("All saved")
            save(page, "labelling.png")
        finally:
            server.terminate()


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 960, "height": 600})
        frugalfed(folder, "practice", "init", ".")
        sites = f"sites=[{','.join(SITES)}]"
        frugalfed(folder, "simulate", "experiment=practice", sites, "run_dir=pilot")
        picture_of_labelling(page, folder / SITES[0])
        for _ in range(2):
            frugalfed(folder, "practice", "answer", *SITES)
            frugalfed(folder, "resume", "pilot")
        page.goto((folder / "pilot" / "report.html").as_uri())
        save(page, "report.png")


if __name__ == "__main__":
    main()
