"""From a key to the next image on the labelling page: python benchmarks/page.py

Chromium adds 200 ms to every request, and reports when each image is first drawn.
The first slice of a CT volume is compared with a lone slice. `photos` or `volumes` runs one half.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import nibabel
import numpy as np
from PIL import Image
from playwright.sync_api import Browser, sync_playwright
from pydicom import Dataset, uid

from frugalfed.client.pick import Pick
from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.scan import scan
from frugalfed.client.store import files, requests

LATENCY_MS, TARGET_MS = 200, 50
# The images' size, the number of keys, and the milliseconds between two of them.
CASES = (((600, 450), 30, 400), ((3000, 2000), 20, 900))
CT_SIDE, SLICES, CT_KEYS, CT_PAUSE = 512, 60, 8, 1500
FIRST_LOOK_MS = 2000
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

WATCH = """() => {
  let pressed;
  window.waits = [];
  addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
  const mark = () => document.getElementById("picture").setAttribute("elementtiming", "next");
  new MutationObserver(mark).observe(document.getElementById("panes"), { childList: true });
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
  await (await fetch(`api/image/${image}${location.search}&view=0`)).blob();
  return performance.now() - started;
}"""


def texture(size: tuple[int, int], index: int) -> Image.Image:
    shape = (size[1] // 8, size[0] // 8, 3)
    coarse = np.random.default_rng(index).integers(256, size=shape, dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BILINEAR)


def write_photo(size: tuple[int, int], folder: Path, index: int) -> None:
    texture(size, index).save(folder / f"{index}.jpg")


def ct_volume(index: int, slices: int) -> np.ndarray:
    """Hounsfield units, with air in one half."""
    values = np.int16(texture((CT_SIDE, CT_SIDE), index).convert("L")) * 2 - 200
    values[: CT_SIDE // 2] -= 1000
    return np.stack([np.roll(values, at, axis=1) for at in range(slices)])


def write_series(slices: int, folder: Path, index: int) -> None:
    for at, values in enumerate(ct_volume(index, slices)):
        file = Dataset()
        file.SOPClassUID = uid.CTImageStorage
        file.Modality = "CT"
        file.SeriesInstanceUID = f"1.2.{index}"
        file.ImagePositionPatient = [0, 0, at]
        file.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        file.RescaleSlope = 1
        file.RescaleIntercept = 0
        file.set_pixel_data(values, "MONOCHROME2", 16)
        file.save_as(folder / f"{index}-{at}.dcm", enforce_file_format=True)


def write_nifti(folder: Path, index: int) -> None:
    volume = nibabel.Nifti1Image(ct_volume(index, SLICES).T, np.eye(4))
    nibabel.save(volume, folder / f"{index}.nii.gz")


def make_site(root: Path, write: Callable[[Path, int], None], count: int) -> Path:
    (root / "images").mkdir()
    for index in range(count):
        write(root / "images", index)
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


def photos(browser: Browser) -> None:
    for size, keys, pause in CASES:
        with tempfile.TemporaryDirectory() as root:
            site = make_site(Path(root), partial(write_photo, size), keys + 4)
            waits, in_turn = measure(browser, site, keys, pause)
        print(
            f"{size[0]}x{size[1]} px: {median(waits):.0f} ms ({min(waits):.0f} to "
            f"{max(waits):.0f}); {sum(wait <= TARGET_MS for wait in waits)} of {len(waits)} "
            f"within {TARGET_MS} ms. Fetching in turn takes {in_turn:.0f} ms, "
            f"{in_turn / median(waits):.0f} times as long.",
            flush=True,
        )


def volumes(browser: Browser) -> None:
    kinds: dict[str, Callable[[Path, int], None]] = {
        "A lone slice": partial(write_series, 1),
        f"A series of {SLICES}": partial(write_series, SLICES),
        f"A .nii.gz of {SLICES}": write_nifti,
    }
    lone = None
    for name, write in kinds.items():
        with tempfile.TemporaryDirectory() as root:
            site = make_site(Path(root), write, CT_KEYS + 1)
            waits, in_turn = measure(browser, site, CT_KEYS, CT_PAUSE)
        lone = lone or (median(waits), in_turn)
        print(
            f"{name}: {median(waits):.0f} ms ({min(waits):.0f} to {max(waits):.0f}), "
            f"{median(waits) / lone[0]:.2f} times a lone slice's. Fetching in turn takes "
            f"{in_turn:.0f} ms, {in_turn / lone[1]:.2f} times.",
            flush=True,
        )


def main() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        for half in (photos, volumes):
            if half.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                half(browser)


if __name__ == "__main__":
    main()
