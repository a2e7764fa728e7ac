"""The `frugalfed` command. Each handler imports what it needs, so that `--help` is instant."""

import argparse
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from frugalfed.cli import (
    deploy_commands,
    gate_commands,
    model_commands,
    practice,
    site_changes,
    site_commands,
    site_reviews,
)
from frugalfed.core.collector import collect_rarely
from frugalfed.core.errors import FrugalfedError, InputError, WaitingForLabels, explained
from frugalfed.core.files import write_bytes

OVERRIDES_HELP = """\
groups:
  experiment=  medical, medical_quick, medical_tuned, medical_cbafed, medical_fedavg,
               practice, small_semi, small_active, throughput,
               cbafed_svhn, cbafed_cifar10, cbafed_cifar100, cbafed_fashion_mnist, cbafed_isic2018,
               cbafed_vit, cbafed_two_labelled, cbafed_partly_labelled,
               logo_cifar10, logo_cifar100, logo_svhn, logo_pathmnist, logo_organamnist,
               logo_dermamnist
  strategy=    ridge, frugal, fedavg, fedavg_plus, fedprox, cbafed, fed_consist, fed_consist_plus,
               fedirm, rscfed, fixmatch, flexmatch, private, tuned
  query=       none, random, variance, doubt, logo, entropy, least_confidence, margin, coreset,
               badge, gcnal, alfa_mix, logit_ensemble, rank_ensemble, fine_tune, fairfal
  dataset=     digits, fashion_mnist, folder, svhn, cifar10, cifar100, isic2018, ham10000,
               pathmnist, dermamnist, organamnist, medmnist
  partition=   equal, dirichlet, dirichlet_equal, by_source
  model=       cnn3, cnn4, resnet18, vit_tiny, timm, encoder
  engine=      local, ray
  variant=     code, paper
  warmup=      1 to 6
  table=       with -m: cbafed_accuracy, cbafed_ablation, cbafed_vit, cbafed_two_labelled,
               cbafed_partly_labelled, cbafed_warmup, cbafed_skip, cbafed_sensitivity,
               logo_accuracy, logo_two_models, logo_emd, logo_selectors, logo_cifar100,
               logo_penalties

common settings (--show prints them all):
  seed=1 rounds=10 cycles=3 query.budget=20 partition.sites=5 device=cpu run_dir=DIR
  privacy.epsilon=8  with experiment=medical, differential privacy per patient: the default in a
                     deployment, where null makes the run exact
  secure=true  the server learns only totals over three or more sites: likewise the default there
  sites=[DIR,DIR]  real site folders in place of a partitioned data set
  dataset.labels=SHEET  simulate on the images that a sheet names and labels
  model.pretrained=true model.frozen=true  train only a head on ImageNet features
"""


def main(arguments: Sequence[str] | None = None) -> int:
    collect_rarely()
    parser = _parser()
    options, rest = parser.parse_known_args(arguments)
    if rest and (not hasattr(options, "overrides") or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:  # overrides that follow a flag
        options.overrides += rest
    if sys.getfilesystemencoding() == "ascii" and not "".join(arguments or sys.argv[1:]).isascii():
        print(
            "Error: this locale is ASCII, and an argument is not. Set PYTHONUTF8=1.",
            file=sys.stderr,
        )
        return InputError.exit_status
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(options.handler(options) or 0)
    except KeyboardInterrupt as error:
        return _fail("Stopped.", error, 1)
    except WaitingForLabels as error:
        print(error, *getattr(error, "__notes__", ()), sep="\n")
        return error.exit_status
    except FrugalfedError as error:
        return _fail(f"Error: {error}", error, error.exit_status)
    except (PermissionError, FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
        return _fail(f"Error: {error}. Check that path and its permissions.", error, 2)
    except Exception as error:
        if not (explained(error) or isinstance(error, OSError)):
            raise
        return _fail(f"Error: {explained(error) or error}", error, 1)
    finally:
        signal.signal(signal.SIGTERM, before)


def _fail(message: str, error: BaseException, status: int) -> int:
    print(message, *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="frugalfed", description="Federated image classification when labels are scarce."
    )
    parser.add_argument("--version", action="version", version=version("frugalfed"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, text in (
        ("simulate", "a run on this machine; with no overrides, the demo"),
        ("submit", "the same run on a SuperLink: give superlink=NAME"),
    ):
        run = commands.add_parser(
            name,
            help=text,
            description=text,
            epilog=OVERRIDES_HELP,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        run.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
        run.add_argument("-m", "--multirun", action="store_true", help="sweep, as in seed=1,2,3")
        run.add_argument("--show", action="store_true", help="print the settings and run nothing")
        run.add_argument("--dry-run", action="store_true", help="print the steps and time it needs")
        run.set_defaults(handler=_run)

    resume = commands.add_parser("resume", help="go on with a run")
    resume.add_argument("run", type=Path, metavar="RUN", help="the run's folder")
    early = resume.add_mutually_exclusive_group()
    early.add_argument("--no-wait", action="store_true", help="use the labels that have come")
    early.add_argument("--finish", action="store_true", help="end it at its last whole cycle")
    early.add_argument("--score", action="store_true", help="score a finished run on later labels")
    early.add_argument("--cycles", type=int, metavar="N", help="go on to N cycles in all")
    resume.add_argument(
        "--accept-missing", action="store_true", help="go on without images that have vanished"
    )
    resume.set_defaults(handler=_resume)
    report = commands.add_parser("report", help="a page on one run, or a comparison of many")
    report.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="or a folder to search")
    report.add_argument("--out", type=Path, required=True, metavar="FILE.html")
    report.add_argument("--critical-t", type=float, metavar="T", help="LoGo's paper has 2.776")
    report.set_defaults(handler=_report)
    practice.add_to(commands, main)
    model_commands.add_to(commands)
    site_reviews.add_to(commands)
    site = site_commands.add_to(commands)
    gate_commands.add_to(site)
    deploy_commands.add_to(commands, site)
    return parser


def _run(options: argparse.Namespace) -> int:
    from frugalfed import config
    from frugalfed.cli import tables

    deployed = any(word.startswith("superlink=") for word in options.overrides)
    if options.command == "submit" and not deployed:
        raise InputError(
            "submit needs superlink=NAME, a federation's folder or a Flower connection."
        )
    if options.command == "simulate" and deployed:
        raise InputError("simulate runs on this machine. For a SuperLink, use `frugalfed submit`.")
    jobs = tables.jobs_for(options.overrides, options.multirun)
    if options.show:
        import yaml

        shown = (config.compose_job(job).model_dump(mode="json") for job in jobs.overrides)
        yaml.safe_dump_all(shown, sys.stdout, sort_keys=False)
        return 0
    if options.dry_run:
        from frugalfed.cli.dry_run import dry_run

        return dry_run(jobs)
    if options.multirun:
        from frugalfed.cli.sweep import sweep

        return sweep(jobs)
    settings = config.compose_job(jobs.overrides[0])

    from frugalfed import api
    from frugalfed.report import terminal

    terminal.show_result(api.start(settings))
    return 0


def _resume(options: argparse.Namespace) -> None:
    from frugalfed.results import orders
    from frugalfed.results.run_folder import RunFolder

    folder = RunFolder(options.run)
    summary = folder.summary()
    if options.accept_missing:
        site_changes.accept_missing(folder)
    order = None
    if options.finish and summary.status != "finished":
        folder.ask_to_finish()
        order = folder.finish_file
        if folder.is_running():
            print("The run will end with its last whole cycle.")
            return
    if options.no_wait and folder.is_running():
        orders.go_on_now(folder)
        print("The run goes on with the labels that have come.")
        return
    if options.no_wait and summary.waiting is not None:
        write_bytes(order := folder.go_on_file(summary.waiting.cycle), b"")

    from frugalfed import api
    from frugalfed.report import terminal

    try:
        if options.score:
            api.score_again(folder)
        elif options.cycles is not None:
            api.go_further(folder, options.cycles)
        else:
            api.go_on(folder)
    except BaseException:
        if order is not None:  # or a later, plain `resume` would follow it
            order.unlink(missing_ok=True)
        raise
    terminal.show_result(folder)


def _report(options: argparse.Namespace) -> None:
    from frugalfed.report.comparison import report

    beside = report(options.runs, options.out, options.critical_t)
    print(f"Wrote {options.out}, and its tables and figures in {beside}")
