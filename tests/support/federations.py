"""Three site folders, the run that they take part in, and the people who label for it."""

import re
import shlex
import shutil
from functools import partial
from pathlib import Path

from kit import summary_of, wait_until
from sites import answer_requests, cli, deal_evenly, make_site

NAMES = ("east", "north", "west")
RUN = [
    "device=cpu",
    "dataset.size=8",
    "augment.padding=0",
    "strategy=cbafed",
    "query=logo",
    "query.budget=12",
    "strategy.warmup_rounds=1",
    "strategy.residual_every=2",
    "strategy.tau=0",
    "rounds=1",
    "train.epochs=2",
]
# Beside experiment=medical: the small encoder of the stored release, in place of a download.
STAND_IN = ["model.pretrained=encoder", "dataset.size=8", "query.budget=4"]


def make_sites(names=NAMES, labelled=False):
    """Their files are named `img-...`, and their patients `mrn-...`."""
    for at, name in enumerate(names):
        paths = [f"mrn-{n // 3}/img-{'abc'[n % 3]}{n}.png" for n in range(40 * at, 40 * at + 39)]
        make_site(paths, "--groups", "folder", name=name, start=40 * at)
        if labelled:
            rows = (f"{path},{path.partition('img-')[2][0]}" for path in paths[::2])
            Path("labels.csv").write_text("\n".join(["image,label", *rows]))
            cli("site", "import", name, "labels.csv")
        deal_evenly(name)


def approve_waiting(site):
    """Run the command that `site approve SITE` prints, if any. Return what it had shown."""
    shown = cli("site", "approve", site)
    for command in re.findall(r"To approve: frugalfed (.*)", shown):
        cli(*shlex.split(command))
    return shown


def approve_once_asked(sites):
    """Return what each was shown."""

    def approved(site):
        return "To approve" in (shown := approve_waiting(site)) and shown

    return [wait_until(partial(approved, site), pause=0.2) for site in sites]


def on_one_machine(*overrides, names=NAMES):
    """The summary of that run as a pilot, on copies of the site folders as they are now."""
    copies = [str(shutil.copytree(name, f"{name}-copy")) for name in names]
    start = ["simulate", f"sites=[{','.join(copies)}]", "engine.workers=1", "run_dir=pilot"]
    cli(*start, *overrides, status=3)
    while (summary := summary_of("pilot"))["status"] == "waiting":
        for name in copies:
            answer_requests(name)
        last = summary["waiting"]["cycle"] == _cycles(overrides)
        cli("resume", "pilot", status=0 if last else 3)
    return summary


def _cycles(overrides):
    return int(dict(word.split("=", 1) for word in ["cycles=2", *overrides])["cycles"])


def waiting_in(run, cycle):
    summary = summary_of(run) if Path(run, "summary.json").exists() else {}
    return (summary.get("waiting") or {}).get("cycle") == cycle
