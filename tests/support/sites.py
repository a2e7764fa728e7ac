"""Site folders of real handwritten digits, and the commands that people run on them."""

import contextlib
import csv
import io
import json
import re
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from sklearn.datasets import load_digits

from frugalfed.cli.main import main
from frugalfed.client.pick import Pick
from frugalfed.client.site import cases, hold_out
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.scan import scan
from frugalfed.client.store import images, requests

CLASSES = "abc"
RUN = "0" * 32  # the run that `request` speaks for


@cache
def _digits():
    data = load_digits()
    return {name: data.images[data.target == at] * 15 for at, name in enumerate(CLASSES)}


def put(path, name="a", index=0):
    """Write the index-th image of a class."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(_digits()[name][index].astype(np.uint8)).save(path)


def put_dicom(path, index, patient, issuer=None, name="a", **tags):
    """The index-th image of a class, as a PACS would export it."""
    from pydicom import Dataset, uid

    data = Dataset()
    data.SOPClassUID, data.SOPInstanceUID = uid.SecondaryCaptureImageStorage, f"1.2.3.{index}"
    data.PatientID, data.IssuerOfPatientID = patient, issuer
    data.update(tags)
    pixels = _digits()[name][index].astype(np.uint8)
    data.set_pixel_data(pixels, "MONOCHROME2", 8, generate_instance_uid=False)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)


def put_series(folder, number, patient=None, slices=range(5), name="a", **tags):
    """A CT series of digits, whose files' names are not in the order of the slices."""
    for at in slices:
        header = {
            "Modality": "CT",
            "StudyInstanceUID": f"1.2.{number}",
            "SeriesInstanceUID": f"1.3.{number}",
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "ImagePositionPatient": [0, 0, 2 * at],
        }
        path = Path(folder, f"{at * 3 % 7}.dcm")
        put_dicom(path, 7 * number + at, patient or f"P{number}", name=name, **header | tags)


def save_again(path, changed=False):
    """Give a PNG other metadata; or, if `changed`, pixels that are slightly other."""
    notes = PngInfo()
    notes.add_text("Software", f"anonymiser {Path(path).stat().st_mtime_ns}")
    with Image.open(path) as file:
        picture = file.point(lambda value: value + changed)
    picture.save(path, pnginfo=notes)


def as_released(name="site"):
    """Take from a site's records what 0.1.0 did not know of its images."""
    with SiteFolder(Path(name)).writing() as db:
        db.execute("UPDATE images SET decoder = 1, pixels = NULL, patient = NULL, issuer = NULL")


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


def problems(name="site"):
    return "\n".join(check(name)["problems"])


def edit_config(old, new, name="site"):
    path = Path(name, "site.yaml")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def labels(name="site"):
    """Path -> label, with None for "cannot tell"."""
    site = SiteFolder(Path(name))
    scan(site)
    with site.reading() as db:
        return dict(db.execute("SELECT path, label FROM labels JOIN files USING (image)"))


def case_ids(name="site"):
    """Path -> the id of its case."""
    site = SiteFolder(Path(name))
    scan(site)
    with site.reading() as db:
        return dict(db.execute("SELECT path, image FROM files WHERE image IS NOT NULL"))


def join(cells, name="site"):
    """Do what a sheet does with these paths' cells `case` and `part`."""
    site = SiteFolder(Path(name))
    scan(site)
    with site.writing() as db:
        cases.join(site, db, cells)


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


def groups(name="site"):
    """The site's paths, patient by patient."""
    site = SiteFolder(Path(name))
    scan(site)
    found = {}
    with site.writing() as db:
        path_of = dict(db.execute("SELECT image, path FROM files"))
        for each in hold_out.records(db, site.config):
            found.setdefault(each.patient, set()).add(path_of[each.image])
    return sorted(map(sorted, found.values()))


def deal_evenly(*names):
    """Hold out exactly every fifth patient, class by class, for a test that counts on it."""
    for name in names or ["site"]:
        site = SiteFolder(Path(name))
        scan(site)
        with site.writing() as db:
            found = hold_out.records(db, site.config)
            labelled_first = sorted(found, key=lambda each: (not each.label, each.label or ""))
            held = list(dict.fromkeys(each.patient for each in labelled_first))[4::5]
            images.clear_sides(db)
            images.set_sides(
                db, {e.image: images.HOLD_OUT if e.patient in held else images.TRAIN for e in found}
            )


def request(paths, name="site", cycle=1, query="random", probabilities=None):
    """Request these images, the query's best first."""
    site = SiteFolder(Path(name))
    scan(site)
    with site.writing() as db:
        ids = dict(db.execute("SELECT path, image FROM files"))
        picks = [Pick(ids[path], probabilities, rank) for rank, path in enumerate(paths)]
        requests.open_batch(db, RUN, cycle, query, picks)


def traces_of(secrets, name="site"):
    """The site's files whose name or bytes hold any of these: bytes, or a pattern in any case."""
    patterns = [re.escape(e) if isinstance(e, bytes) else e.encode() for e in secrets]
    found = re.compile(b"|".join(patterns), re.IGNORECASE).search
    files = (path for path in Path(name).rglob("*") if path.is_file())
    return [path for path in files if found(bytes(path)) or found(path.read_bytes())]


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
