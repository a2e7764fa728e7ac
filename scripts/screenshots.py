"""Makes docs/pictures/ with Chromium: python scripts/screenshots.py

The labelling page shows drawn CT volumes, and the report is that of the tutorial's practice run.
"""

import io
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright
from scipy.ndimage import gaussian_filter

from frugalfed.cli.practice import SITES
from frugalfed.client.pick import Pick
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import files, requests

PICTURES = Path(__file__).parent.parent / "docs" / "pictures"
COMMAND = [sys.executable, "-m", "frugalfed"]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
WAITS = 3  # the status of a pilot that waits for labels
FINDINGS = ("nodule", "effusion", "emphysema", "consolidation", "fracture")
CASES = (("nodule",), (), ("effusion",), (), ("nodule", "effusion"), (), (), ())
SHOWN = 4  # the case in the picture; those before it are answered
GLANCE_MS = 400  # the page ignores a press that comes sooner than a person's could


def frugalfed(folder: Path, *words: str) -> None:
    status = subprocess.run([*COMMAND, *words], cwd=folder, stdout=subprocess.DEVNULL).returncode
    if status not in (0, WAITS):
        sys.exit(status)


def save(page: Page, name: str) -> None:
    """With a palette, to keep the file small."""
    PICTURES.mkdir(exist_ok=True)
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture.quantize(dither=Image.Dither.NONE).save(PICTURES / name, optimize=True)


def chest(findings: tuple[str, ...], number: int) -> np.ndarray:
    """Hounsfield units of ellipses that pass for a chest: [columns, rows, slices]."""
    rng = np.random.default_rng(number)
    across, down = np.mgrid[-1:1:384j, -0.8:0.8:308j]

    def ellipse(x: float, y: float, width: float, height: float) -> np.ndarray:
        return np.asarray(((across - x) / width) ** 2 + ((down - y) / height) ** 2 < 1)

    values = np.where(ellipse(0, 0, 0.95, 0.7), 40.0, -1000)
    lungs = ellipse(-0.43, 0, 0.34, 0.52) | ellipse(0.43, 0, 0.34, 0.52)
    lungs &= ~ellipse(0.1, -0.17, 0.33, 0.28)  # the heart
    if "effusion" in findings:
        lungs &= (across < 0) | (down < 0.3)
    vessels = gaussian_filter(rng.normal(size=values.shape), 2)
    values[lungs] = (-850 + 4000 * (vessels - 0.2).clip(0, 0.15))[lungs]
    values[ellipse(0, 0.42, 0.11, 0.11)] = 700  # the spine
    if "nodule" in findings:
        values[ellipse(-0.52, 0.1, 0.05, 0.05)] = 60
    return np.repeat(gaussian_filter(values, 1).astype(np.int16)[..., None], 40, axis=2)


def make_site(folder: Path) -> Path:
    (folder / "scans").mkdir()
    for number, findings in enumerate(CASES):
        volume = nibabel.Nifti1Image(chest(findings, number), np.diag([-1, -1, 5, 1]))
        nibabel.save(volume, folder / "scans" / f"{number}.nii")
    frugalfed(
        folder, "site", "init", "north", "--images", "scans", "--findings", ",".join(FINDINGS)
    )
    with SiteFolder(folder / "north").writing() as db:
        found = sorted(files.by_path(db).items())
        picks = [Pick(str(file.image), rank=rank) for rank, (_, file) in enumerate(found)]
        requests.open_batch(db, "picture", 1, "random", picks)
    return folder / "north"


def press(page: Page, *keys: str) -> None:
    for key in keys:
        page.wait_for_selector("body[aria-busy=false]")
        page.wait_for_timeout(GLANCE_MS)
        page.keyboard.press(key)


def picture_of_labelling(page: Page, folder: Path) -> None:
    words = ["site", "label", str(make_site(folder)), "--port", "0", "--name", "Reader 1"]
    with subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            page.goto(re.findall(r"http\S+", server.stdout.readline())[0])
            press(page, "w", "w")  # the lung window
            ticks = [[str(FINDINGS.index(name) + 1) for name in case] for case in CASES]
            for keys in ticks[:SHOWN]:
                press(page, *([*keys, "Enter"] if keys else ["0"]))
            press(page, *ticks[SHOWN])
            expect(page.locator("#deep")).to_be_visible()
            save(page, "labelling.png")
        finally:
            server.terminate()


def picture_of_report(page: Page, folder: Path) -> None:
    frugalfed(folder, "practice", "init", ".")
    sites = f"sites=[{','.join(SITES)}]"
    frugalfed(folder, "simulate", "experiment=practice", sites, "run_dir=pilot")
    for _ in range(2):
        frugalfed(folder, "practice", "answer", *SITES)
        frugalfed(folder, "resume", "pilot")
    page.goto((folder / "pilot" / "report.html").as_uri())
    save(page, "report.png")


def main() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        for draw in (picture_of_labelling, picture_of_report):
            with tempfile.TemporaryDirectory() as scratch:
                draw(browser.new_page(viewport={"width": 1200, "height": 720}), Path(scratch))


if __name__ == "__main__":
    main()
