"""`review` and `compare`: what a site learns of a model for itself."""

import argparse
import json
import sys
from pathlib import Path

from frugalfed.cli import model_options, page_commands
from frugalfed.core.errors import InputError


def add_to(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    review = commands.add_parser("review", help="look again at a site's doubtful labels")
    compare = commands.add_parser("compare", help="the federation's model against each site alone")
    for parser, handler in ((review, _review), (compare, _compare)):
        model_options.add_model(parser)
        parser.set_defaults(handler=handler)
    review.add_argument("site", type=Path, metavar="SITE", help="a site's folder")
    text = "write a page to read, in place of serving one on which labels can be corrected"
    review.add_argument("--out", type=Path, metavar="FILE.html", help=text)
    review.add_argument("--most", type=int, default=60, metavar="N", help="cases in each list")
    text = "also write the doubtful cases as a blank CSV or XLSX sheet"
    review.add_argument("--second-reading", type=Path, metavar="SHEET", help=text)
    page_commands.add_serving_options(review)
    compare.add_argument("sites", type=Path, nargs="+", metavar="SITE", help="sites' folders")
    text = "how a site alone trains, if not as the run did; such as experiment=medical"
    compare.add_argument("--settings", nargs="+", metavar="KEY=VALUE", help=text)
    compare.add_argument("--json", action="store_true", help="print the figures for programs")


def _review(options: argparse.Namespace) -> None:
    from frugalfed.assess.load import load

    if options.most < 1:
        raise InputError(f"--most {options.most} is no count. Give one such as 60.")
    if (sheet := options.second_reading) and sheet.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"{sheet} is no sheet's name. End it in .csv or .xlsx.")
    model = load(options.run, options.cycle)

    from frugalfed.assess.review import SiteReview
    from frugalfed.client.sheets.exporting import export
    from frugalfed.client.site.folder import SiteFolder, check_outside
    from frugalfed.report.page import check_out, write_page

    if out := options.out:
        check_outside(out, SiteFolder(options.site).images)
        check_out(out)
    review = SiteReview(model, options.site, options.most)
    print(review.wrong_summary, review.doubts_summary, sep="\n")
    if out:
        write_page(out, f"Review at {review.site.config.name}", review.blocks())
        print(f"Wrote {out}. It shows images: keep it at the site.")
    if sheet and review.doubted:
        count = export(review.site, sheet.suffix.lower()[1:], sheet, review.doubted).count
        print(
            f"Wrote {count} cases to {sheet}, without their labels. When someone else has filled "
            "it in, run `frugalfed site import SITE SHEET --by NAME`."
        )
    if review.doubted and not (out or sheet):
        page_commands.serve(options, review.for_page())


def _compare(options: argparse.Namespace) -> None:
    from frugalfed.nn.blueprint import SavedModel
    from frugalfed.results.run_folder import RunFolder, find_model

    saved = SavedModel.read(file := find_model(options.run, options.cycle))
    if not (options.run.is_dir() or options.settings):
        raise InputError(
            "Give either a run's folder, or a model file and the settings that it was trained "
            "with, as in --settings experiment=medical."
        )

    from frugalfed.assess.alone import Comparison, NothingToCompare
    from frugalfed.config import configure
    from frugalfed.report.figures import ALONE, BEATS_ALONE, IN_TOTAL, against_alone, alone_rows
    from frugalfed.report.terminal import show_rows

    if options.settings:
        # The model's file says what its images are like, but must not teach the site's own model.
        start = [word for word in options.settings if word.startswith("start_from=")]
        settings = configure(
            *options.settings,
            *([] if start else [f"start_from={json.dumps(str(file), ensure_ascii=False)}"]),
        )
        settings = settings if start else settings.model_copy(update={"start_from": None})
    else:
        settings = RunFolder(options.run).settings
    run_id, cycle = "", settings.cycles
    if options.run.is_dir():
        folder = RunFolder(options.run)
        run_id, cycle = folder.id, options.cycle or len(folder.summary().cycles)
    elif saved.origin is not None:
        run_id, cycle = saved.origin.run_id, saved.origin.cycle
    if settings.is_private:
        raise InputError(
            "A site alone needs no noise, so it would train otherwise than this private run. "
            "Say how, as in --settings experiment=medical."
        )
    comparison, found = Comparison(saved, settings, cycle, run_id), {}
    for site in {path.resolve(): path for path in options.sites}.values():
        try:
            found[str(site)] = comparison.at(site)
        except NothingToCompare as error:
            print(f"Warning: {error} It is left out.", file=sys.stderr)
    if not found:
        raise InputError("No site has both labels to train on and held-out ones. Label more.")
    first, *others = found.values()
    found |= {IN_TOTAL: sum(others, first)} if others else {}
    compared = {
        name: over_alone
        for name, each in found.items()
        if (over_alone := comparison.scoring.over_alone(each.tally, each.changes))
    }
    if options.json:
        lines = {n: {"labels": found[n].labels} | each.model_dump() for n, each in compared.items()}
        print(json.dumps(lines))
    else:
        show_rows(alone_rows(compared))
        print(ALONE)
        total = [*compared.values()][-1]
        sites = {name: each for name, each in compared.items() if name != IN_TOTAL}
        print(f"\nDid the federation beat each site alone? {BEATS_ALONE[total.better]}")
        print(against_alone(total, sites))
