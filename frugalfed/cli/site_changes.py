"""Commands for when a site's classes or images change: `site classes`, `site forget`."""

import argparse
import csv
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from frugalfed.core.errors import FrugalfedError, InputError

if TYPE_CHECKING:
    from frugalfed.client.site.erasure_plan import ErasurePlan
    from frugalfed.client.site.forget import Selection
    from frugalfed.client.site.traces import Traces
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
    change.add_argument("--remove", metavar="OLD", help="findings that are no longer asked for")
    forget = command("forget", _forget, "erase a patient or a case, and keep them out")
    what = forget.add_mutually_exclusive_group(required=True)
    what.add_argument("--group", metavar="ID", help="a patient's id")
    what.add_argument(
        "--image", type=Path, metavar="PATH", help="a case's file, below the image folder"
    )
    what.add_argument("--case", metavar="NAME", help="a case's name, folder or series UID")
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
    elif options.remove is not None:
        classes.remove(site, listed(options.remove) or [""])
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
    from frugalfed.client.site.traces import traces

    plan = _erasure_plan(options)
    found = [(site, own, traces(site, own)) for site, own in plan.found.items()]
    in_several = len(plan.selections) > 1
    erased = [
        _described(own, left) + (f" from {site.path}" if in_several else "")
        for site, own, left in found
    ]
    if erased and sys.stdin is not None and sys.stdin.isatty() and not options.yes:
        print(f"Erase {', and '.join(erased)} for good? [y/N] ", end="", flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise FrugalfedError("Nothing was erased.")
    plan.carry_out()
    if not erased:
        print("That has been forgotten already, and is kept out.")
    for what, (site, _, left) in zip(erased, found, strict=True):
        print(f"Erased {what}. They are kept out if their files stay or come back.")
        print(*_linked(left), *_used_by(left), sep="\n")
        print("\nThis cannot reach:", *_out_of_reach(left, site.images), sep="\n  ")
    for path in plan.missing:
        print(
            f"\nThe site folder {path} was served by the same node, and is not there. If it has "
            "moved or is not mounted, run this command on it too."
        )


def _erasure_plan(options: argparse.Namespace) -> "ErasurePlan":
    from frugalfed.client.site import forget
    from frugalfed.client.site.erasure_plan import ErasurePlan
    from frugalfed.client.site.folder import SiteFolder

    site = SiteFolder(options.site)
    if options.group is not None:
        return ErasurePlan.of_patient(site, options.group, options.issuer)
    if options.issuer is not None:
        raise InputError("--issuer goes with --group. Leave it out.")
    if options.case is not None:
        return ErasurePlan.of_selection(site, forget.select_case(site, options.case))
    return ErasurePlan.of_selection(site, forget.select_image(site, options.image))


def _described(selection: "Selection", traces: "Traces") -> str:
    from frugalfed.client.site.wording import counted, noun, some

    labels = counted(traces.labels, "label")
    if noun(selection.images) == "image":
        return f"{counted(len(selection.images), 'image')} ({some(selection.paths)}) with {labels}"
    names = sorted(each.name for each in selection.images if each.joined is None)
    files = counted(len(selection.paths), "file")
    return f"{counted(len(names), 'case')} ({some(names)}) with {files} and {labels}"


def _linked(traces: "Traces") -> Iterator[str]:
    from frugalfed.client.site.wording import some

    if traces.linked:
        yield (
            f"These stay, though they may be the same patient's under another id: "
            f"{some(traces.linked)}. If they are, forget them too."
        )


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
