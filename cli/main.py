"""The `frugalfed` command. Each handler imports what it needs, so that `--help` is instant."""

import argparse
import logging
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from frugalfed.core.errors import FrugalfedError, InputError

OVERRIDES_HELP = """\
groups:
  experiment=  small_semi, small_active
  strategy=    fedavg, fedavg_plus, cbafed
  query=       none, random, entropy, logo
  dataset=     digits, fashion_mnist, folder
  partition=   equal, dirichlet, dirichlet_equal
  model=       cnn3, cnn4, resnet18
  engine=      local, ray

common settings (--show prints them all):
  seed=1 rounds=10 cycles=3 query.budget=20 partition.sites=5 device=cpu run_dir=DIR
"""


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options, rest = parser.parse_known_args(arguments)
    if rest and (not hasattr(options, "overrides") or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:  # overrides that follow a flag
        options.overrides += rest
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(options.handler(options) or 0)
    except KeyboardInterrupt as error:
        return _fail("Stopped.", error, 1)
    except FrugalfedError as error:
        return _fail(f"Error: {error}", error, error.exit_status)
    except (PermissionError, FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
        return _fail(f"Error: {error}. Check that path and its permissions.", error, 2)
    except OSError as error:
        return _fail(f"Error: {error}", error, 1)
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
        run.set_defaults(handler=_run)

    resume = commands.add_parser("resume", help="go on with a stopped run")
    resume.add_argument("run", type=Path, metavar="RUN", help="the run's folder")
    resume.set_defaults(handler=_resume)

    site = commands.add_parser("site", help="a site's commands")
    site_commands = site.add_subparsers(required=True, metavar="COMMAND")
    worker = site_commands.add_parser("worker", help="answer a SuperNode's tasks until stopped")
    worker.add_argument("--virtual", type=int, required=True, metavar="N", help="be site N, from 0")
    worker.add_argument("--socket", type=Path, required=True, help="where the SuperNode finds it")
    worker.add_argument("--state", type=Path, required=True, help="a folder for what runs keep")
    worker.add_argument("--data", type=Path, help="this site's dataset.path")
    worker.set_defaults(handler=_worker)
    return parser


def _run(options: argparse.Namespace) -> int:
    from frugalfed.cli import config

    deployed = any(word.startswith("superlink=") for word in options.overrides)
    if options.command == "submit" and not deployed:
        raise InputError("submit needs superlink=NAME, a connection in Flower's config.toml.")
    if options.command == "simulate" and deployed:
        raise InputError("simulate runs on this machine. For a SuperLink, use `frugalfed submit`.")
    if options.show:
        import yaml

        jobs = map(config.compose_job, config.expand(options.overrides, options.multirun))
        yaml.safe_dump_all(
            (job.model_dump(mode="json") for job in jobs), sys.stdout, sort_keys=False
        )
        return 0
    if options.multirun:
        from frugalfed.cli.sweep import sweep

        return sweep(options.overrides)
    settings = config.settings_for(options.overrides)

    from frugalfed.cli import display, runs

    display.show_result(runs.start(settings))
    return 0


def _resume(options: argparse.Namespace) -> None:
    from frugalfed.core.run_folder import RunFolder

    folder = RunFolder(options.run)

    from frugalfed.cli import display, runs

    runs.go_on(folder)
    display.show_result(folder)


def _worker(options: argparse.Namespace) -> None:
    if options.virtual < 0:
        raise InputError("--virtual numbers sites from 0. Give 0 or more.")
    if options.data is not None and not options.data.exists():
        raise InputError(f"{options.data} does not exist. Give --data the data set's folder.")

    from frugalfed.client import relay
    from frugalfed.simulation.sites import standalone_worker

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    relay.serve(options.socket, standalone_worker(options.virtual, options.state, options.data))
