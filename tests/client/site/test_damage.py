"""Full disks, kills and half-copied files."""

import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
from sites import check, cli, make_site, put

from frugalfed.client.site import cache
from frugalfed.client.site.folder import SiteFolder
from frugalfed.data import images


@pytest.mark.parametrize("keep", [0, 20, 150])
def test_a_truncated_cache_array_is_made_again(keep):
    make_site(["x.png"])
    site, ids = (
        SiteFolder(Path("site")),
        [images.content_id(Path("site-images/x.png").read_bytes())],
    )
    whole = cache.pixel_array(site, ids, 8, 1).copy()
    (path,) = site.cache.glob("*.npy")
    path.write_bytes(path.read_bytes()[:keep])
    assert np.array_equal(cache.pixel_array(site, ids, 8, 1), whole)


@pytest.mark.parametrize("room", [0, 20_000, 130_000])
def test_a_full_disk_in_site_init_is_explained_and_init_can_be_run_again(room):
    put("site-images/a/0.png")
    for index in range(3):
        noise = np.random.default_rng(index).integers(256, size=(250, 250), dtype=np.uint8)
        images.Image.fromarray(noise).save(f"site-images/a/noise{index}.png")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        shown = make_site([], status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert "space" in shown
    make_site([])
    assert check()["labelled"] == 4


def test_the_next_command_removes_what_a_kill_left_but_nothing_among_the_images():
    make_site(["a/1.png"])
    shutil.move("site-images", "site/images")
    config = Path("site/site.yaml")
    config.write_text(config.read_text().replace(str(Path("site-images").resolve()), "images"))
    for folder in (".", "cache", "models", "state/run", "state/run/training", "images"):
        Path("site", folder).mkdir(parents=True, exist_ok=True)
        Path("site", folder, ".0123.partial").write_bytes(b"half")
    cli("site", "check", "site")
    assert list(Path("site").rglob("*.partial")) == [Path("site/images/.0123.partial")]
