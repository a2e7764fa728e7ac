"""`frugalfed practice`: sites of handwritten digits to learn on, and a stand-in for their experts.

It runs the commands that a site's staff would run, so its sites are like any others.
"""

import argparse
import csv
import io
import shlex
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from frugalfed.core.errors import InputError

Command = Callable[[Sequence[str]], int]

CLASSES = ("one", "two", "three", "four", "five")  # so that a class's key on the page is its digit
SITES = ("north", "south", "west")
NEW = "new"  # images of no site, to predict
PIXELS = 128
READER = "practice"


def add_to(commands: Any, run: Command) -> None:
    group = commands.add_parser("practice", help="sites of handwritten digits to learn on")
    own = group.add_subparsers(dest="action", required=True, metavar="ACTION")
    init = own.add_parser("init", help="make three sites and their images, with no download")
    init.add_argument("folder", type=Path, metavar="DIR", help="a new folder")
    init.set_defaults(handler=partial(_init, run))
    answer = own.add_parser("answer", help="answer practice sites' open requests, rightly")
    answer.add_argument("sites", type=Path, nargs="+", metavar="SITE", help="a practice site")
    answer.set_defaults(handler=partial(_answer, run))


def _init(run: Command, options: argparse.Namespace) -> None:
    folder: Path = options.folder
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise InputError(f"{folder} exists. Name a new folder.")
    _draw_images(folder / "images")
    for name in SITES:
        images = folder / "images" / name
        flags = ["--images", images, "--classes", ",".join(CLASSES)]
        _quietly(run, "site", "init", folder / name, *flags)
    print(f"Made the sites {', '.join(SITES)} in {folder}. Their images have no labels yet. Next:")
    print(f"  cd {shlex.quote(str(folder))}")
    print(f"  frugalfed simulate experiment=practice 'sites=[{','.join(SITES)}]' run_dir=pilot")


def _draw_images(folder: Path) -> None:
    """Deal the digits out in turns, with every tenth kept as a new image."""
    from PIL import Image

    places = [*SITES, *SITES, *SITES, NEW]
    for turn, (name, (pixels, _)) in enumerate(_digits().items()):
        path = folder / places[turn % len(places)] / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).resize((PIXELS, PIXELS), Image.Resampling.BICUBIC).save(path)


def _digits() -> dict[str, tuple[Any, str]]:
    """File name -> pixels and class, for scikit-learn's digits of those classes."""
    from sklearn.datasets import load_digits

    data = load_digits()
    pixels = (data.images * (255 / data.images.max())).astype("uint8")
    return {
        f"digit-{number:04}.png": (pixels[number], CLASSES[digit - 1])
        for number, digit in enumerate(data.target)
        if 1 <= digit <= len(CLASSES)
    }


def _answer(run: Command, options: argparse.Namespace) -> None:
    truth = {name: label for name, (_, label) in _digits().items()}
    for site in options.sites:
        with tempfile.TemporaryDirectory() as scratch:
            sheet = Path(scratch, "requests.csv")
            _quietly(run, "site", "export", site, "--out", sheet)
            with sheet.open(encoding="utf-8-sig", newline="") as file:
                asked = [row["image"] for row in csv.DictReader(file)]
            if strangers := [name for name in asked if name not in truth]:
                raise InputError(
                    f"{site} is no practice site: it has {strangers[0]}. "
                    "Answer its requests with `frugalfed site label`."
                )
            if asked:
                answers = Path(scratch, "answers.csv")
                _write_answers(answers, ((name, truth[name]) for name in asked))
                _quietly(run, "site", "import", site, answers, "--by", READER)
        print(f"{site}: answered {len(asked)} requests.")


def _write_answers(path: Path, rows: Iterable[tuple[str, str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("image", "label"), *rows])


def _quietly(run: Command, *words: object) -> None:
    """Run a command without its output. One that fails has said why."""
    with redirect_stdout(io.StringIO()):
        status = run([str(word) for word in words])
    if status:
        raise InputError(f"`frugalfed {words[0]} {words[1]}` failed for {words[2]}.")
