"""Commands for when a site's classes or images change: `site classes`, `site forget`."""

import argparse
import csv
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from frugalfed.core.errors import FrugalfedError, InputError

if TYPE_CHECKING:
    from frugalfed.client.site.forget import Traces
    from frugalfed.results.run_folder import RunFolder


def add_to(command: Callable[..., argparse.ArgumentParser]) -> None:
    classes = command("classes", _classes, "list the classes, or add, rename, merge or split one")
    change = classes.add_mutually_exclusive_group()
    change.add_argument("--add", metavar="NEW", help="one class, or several as a,b")
    change.add_argument("--rename", nargs=2, metavar=("OLD", "NEW"), help="labels follow")
    change.add_argument("--merge", nargs=2, metavar=("OLD,OLD", "NEW"), help="labels follow")
    change.add_argument(
        "--split", nargs=2, metavar=("OLD", "NEW,NEW"), help="and request its images again"
    )
    forget = command("forget", _forget, "erase a patient or an image, and keep them out")
    what = forget.add_mutually_exclusive_group(required=True)
    what.add_argument("--group", metavar="ID", help="a patient's id")
    what.add_argument("--image", type=Path, metavar="PATH", help="below the image folder")
    forget.add_argument("--issuer", help="DICOM's issuer of the id, where several use it")
    forget.add_argument("--yes", action="store_true", help="do not ask, even on a terminal")


def listed(names: str) -> list[str]:
    """`a, b` or `"a, small",b`."""
    return [name.strip() for name in next(csv.reader([names], skipinitialspace=True))]


def accept_missing(folder: "RunFolder") -> None:
    """What `site check --accept-missing` does, at each site of a pilot."""
    from frugalfed.client.site import missing
    from frugalfed.client.site.folder import SiteFolder
    from frugalfed.client.site.scan import scan

    if folder.settings.superlink is not None:
        raise InputError(
            "In a deployment each site decides that itself. Ask it to run "
            "`frugalfed site check SITE --accept-missing`, then resume without the flag."
        )
    folder.check_sites()
    for path in folder.settings.sites:
        scan(site := SiteFolder(Path(path)))
        if count := missing.accept(site):
            folder.append_log(f"Going on without {count} vanished images of {site.config.name}.")


def _classes(options: argparse.Namespace) -> None:
    from frugalfed.client.site import classes
    from frugalfed.client.site.folder import SiteFolder
    from frugalfed.client.site.wording import counted

    site = SiteFolder(options.site)
    if options.add is not None:
        classes.add(site, listed(options.add) or [""])
    elif options.rename:
        classes.rename(site, *(name.strip() for name in options.rename))
    elif options.merge:
        classes.merge(site, listed(options.merge[0]) or [""], options.merge[1].strip())
    elif options.split:
        count = classes.split(site, options.split[0], listed(options.split[1]))
        print(
            f"Requested {counted(count, 'image')} again; the old answers stay in the "
            "history. Answer with `site label` or `site export` before the next run."
        )
    config = SiteFolder(options.site).config
    for name in config.classes:
        print(name + (f" (also {', '.join(also)})" if (also := config.aliases.get(name)) else ""))
    if set(config.classes) != set(site.config.classes):
        print(
            "\nMake the same change at every site, and start a new run: a run keeps the classes "
            "that it began with. With start_from=RUN, the new one builds on the old model."
        )


def _forget(options: argparse.Namespace) -> None:
    from frugalfed.client.site import forget
    from frugalfed.client.site.folder import SiteFolder
    from frugalfed.client.site.wording import counted, some

    site = SiteFolder(options.site)
    if options.group is not None:
        selection = forget.select_group(site, options.group, options.issuer)
    elif options.issuer is not None:
        raise InputError("--issuer goes with --group. Leave it out.")
    else:
        selection = forget.select_image(site, options.image)
    if selection is None:
        print("That has been forgotten already, and is kept out.")
        return
    traces = forget.traces(site, selection)
    what = (
        f"{counted(len(selection.images), 'image')} ({some(selection.paths)}) with "
        f"{counted(traces.labels, 'label')}"
    )
    if sys.stdin is not None and sys.stdin.isatty() and not options.yes:
        print(f"Erase {what} for good? [y/N] ", end="", flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise FrugalfedError("Nothing was erased.")
    forget.forget(site, selection)
    print(f"Erased {what}. They are kept out if their files stay or come back.")
    if traces.linked:
        print(
            f"These stay, though they may be the same patient's under another id: "
            f"{some(traces.linked)}. If they are, forget them too."
        )
    print(*_used_by(traces), sep="\n")
    print("\nThis cannot reach:", *_out_of_reach(traces, site.images), sep="\n  ")


def _used_by(traces: "Traces") -> Iterator[str]:
    lines = {
        use.run: f"{use.name} ({use.run[:8]}), {'trained' if use.trained else 'scored'} on them "
        f"from {use.at[:10]}"
        for use in traces.runs
    }
    for run in traces.open_runs:
        lines[run] = f"{lines.get(run, run[:8])}; not finished, and goes on without them"
    yield "\nRuns that used them:" if lines else "\nNo run on record has used them."
    yield from (f"  {line}" for line in lines.values())
    for title, models in (
        ("Models of those runs:", traces.models),
        ("Models from before runs were recorded, which may have used them:", traces.older_models),
    ):
        if models:
            yield from (title, *(f"  {path}" for path in models))


def _out_of_reach(traces: "Traces", images: Path) -> Iterator[str]:
    yield f"The files in {images}, which frugalfed never changes."
    yield (
        "Trained models, here, at the server and at other sites, and models that started from "
        "them. Only training anew removes what they have learnt."
    )
    yield (
        f"Exports, with their previews and Label Studio projects: {traces.exported} of these "
        "images were exported."
    )
    yield "Your own sheets, predictions and backups."
    yield from (f"{path}, which names them. Edit or delete it." for path in traces.files)
