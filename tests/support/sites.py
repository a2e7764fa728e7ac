"""Site folders of real handwritten digits, and the commands that people run on them."""

import contextlib
import csv
import io
import json
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from frugalfed.cli.main import main
from frugalfed.client.pick import Pick
from frugalfed.client.site import hold_out
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.scan import scan
from frugalfed.client.store import requests

CLASSES = "abc"


@cache
def _digits():
    data = load_digits()
    return {name: data.images[data.target == at] * 15 for at, name in enumerate(CLASSES)}


def put(path, name="a", index=0):
    """Write the index-th image of a class."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(_digits()[name][index].astype(np.uint8)).save(path)


def cli(*arguments, status=0):
    """Run a command in this process, and return all that it printed."""
    shown = io.StringIO()
    with contextlib.redirect_stdout(shown), contextlib.redirect_stderr(shown):
        assert main([str(word) for word in arguments]) == status, shown.getvalue()
    return shown.getvalue()


def make_site(paths, *flags, name="site", classes="a,b,c", start=0, status=0):
    """A site whose images show the class that is the first of `abc` in their path, or else `a`."""
    for index, path in enumerate(paths, start):
        put(Path(f"{name}-images", path), truth(path), index)
    arguments = ("--images", f"{name}-images", "--classes", classes, *flags)
    return cli("site", "init", name, *arguments, status=status)


def truth(path):
    return next((letter for letter in str(path) if letter in CLASSES), "a")


def check(name="site"):
    return json.loads(cli("site", "check", name, "--json"))


def labels(name="site"):
    """Path -> label, with None for "cannot tell"."""
    site = SiteFolder(Path(name))
    scan(site)
    with site.reading() as db:
        return dict(db.execute("SELECT path, label FROM labels JOIN files USING (image)"))


def history(name="site"):
    with SiteFolder(Path(name)).reading() as db:
        return db.execute("SELECT label, who, source, chosen_by FROM answers").fetchall()


def held_out(name="site"):
    site = SiteFolder(Path(name))
    scan(site)
    with site.writing() as db:
        held = {each.image for each in hold_out.records(db, site.config) if each.held_out}
        return {
            path for path, image in db.execute("SELECT path, image FROM files") if image in held
        }


def request(paths, name="site", cycle=1, query="random", probabilities=None):
    """Request these images, the query's best first."""
    site = SiteFolder(Path(name))
    scan(site)
    with site.writing() as db:
        ids = dict(db.execute("SELECT path, image FROM files"))
        picks = [Pick(ids[path], probabilities, rank) for rank, path in enumerate(paths)]
        requests.open_batch(db, "run", cycle, query, picks)


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def import_text(text, *flags, status=0):
    Path("sheet.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return cli("site", "import", "site", "sheet.csv", *flags, status=status)


def answer_requests(name, most=None):
    """Export a site's requests, answer them rightly, and import them."""
    cli("site", "export", name, "--out", f"{name}.csv")
    rows = [row | {"label": truth(row["image"])} for row in read_csv(f"{name}.csv")][:most]
    if rows:
        write_csv(f"{name}.csv", rows)
        cli("site", "import", name, f"{name}.csv")
    return [row["image"] for row in rows]
