"""`federation ...`, `status`, and the `site` commands that join a federation."""

import argparse
import json
import logging
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import TYPE_CHECKING

from frugalfed.cli import page_commands
from frugalfed.core.errors import InputError

if TYPE_CHECKING:
    from frugalfed.cli.site_commands import Commands

Handler = Callable[[argparse.Namespace], None]
LOG_FORMAT = "%(asctime)s %(message)s"
STATUS_PORT = 8766


def add_to(commands: "Commands", site: "Commands") -> None:
    def command(
        parent: "Commands", name: str, handler: Handler, text: str
    ) -> argparse.ArgumentParser:
        parser = parent.add_parser(name, help=text, description=text)
        if parent is not site:
            parser.add_argument("folder", type=Path, metavar="DIR", help="the federation's folder")
        parser.set_defaults(handler=handler)
        return parser

    group = commands.add_parser("federation", help="set up and serve a federation")
    federation = group.add_subparsers(required=True, metavar="COMMAND")
    init = command(federation, "init", _init, "make certificates, keys and one bundle per machine")
    init.add_argument("--host", required=True, metavar="NAME", help="the server, as sites reach it")
    init.add_argument("--sites", required=True, metavar="a,b", help="the sites' names")
    init.add_argument("--port", type=int, default=9092, help="by default 9092; it may be 443")
    init.add_argument("--insecure", action="store_true", help="no TLS and no keys: for trials only")
    command(federation, "add", _add, "make a new site's bundle").add_argument(
        "name", metavar="NAME", help="the site"
    )
    command(federation, "revoke", _revoke, "shut a site out").add_argument(
        "name", metavar="NAME", help="the site"
    )
    command(federation, "renew", _renew, "give the server a new certificate")
    serve = command(federation, "start", _serve, "keep the SuperLink and its runs going")
    serve.add_argument("--port", type=int, help="listen here, if the sites' port is forwarded")
    serve.add_argument("--listen", metavar="ADDRESS", help="by default every address")
    for flag, variable, kind, text in (
        ("--webhook", "FRUGALFED_WEBHOOK", str, "a URL to post to when a run ends or is held up"),
        ("--hook", "FRUGALFED_HOOK", str, "a shell command to run then; it reads the event's JSON"),
        ("--patience-minutes", "FRUGALFED_PATIENCE_MINUTES", float, "with a site; 60 if unset"),
    ):
        default = os.environ.get(variable) or None
        serve.add_argument(flag, type=kind, default=default, help=f"{text} (${variable})")
    command(federation, "upgrade", _upgrade, "give DIR, or one bundle, this release's services")
    status = command(commands, "status", _status, "show a federation's sites and runs")
    form = status.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print it as JSON")
    form.add_argument("--serve", action="store_true", help="serve it as a page that stays fresh")
    page_commands.add_listening_options(status, STATUS_PORT)

    start = command(site, "start", _start, "join a federation: keep `worker` and `node` running")
    start.add_argument("sites", type=Path, metavar="SITE", nargs="+", help="a folder per project")
    start.add_argument("--worker-only", action="store_true", help="when the node runs elsewhere")
    node = command(site, "node", _node, "stay connected to the server; it never sees the images")
    for parser in (start, node):
        parser.add_argument(
            "--bundle", type=Path, required=parser is node, metavar="DIR", help="from the operator"
        )
        parser.add_argument("--proxy", metavar="URL", help="an HTTP proxy; by default $https_proxy")
    node.add_argument("--port", type=int, help="for health checks: on loopback while connected")
    node.add_argument("--trace", type=Path, metavar="FILE", help="keeps its id; beside the socket")
    worker = command(site, "worker", _worker, "answer a node's tasks")
    worker.add_argument("sites", type=Path, metavar="SITE", nargs="*", help="a folder per project")
    worker.add_argument("--virtual", type=int, metavar="N", help="in place of SITE: be share N")
    worker.add_argument("--state", type=Path, help="a virtual site's folder for what runs keep")
    worker.add_argument("--data", type=Path, help="a virtual site's dataset.path")
    for parser in (start, node, worker):
        parser.add_argument(
            "--socket", type=Path, required=parser is not start, help="the worker's"
        )


def _init(options: argparse.Namespace) -> None:
    from frugalfed.deploy import bundles

    folder, sites = options.folder, [name.strip() for name in options.sites.split(",")]
    bundles.init(folder, options.host, options.port, sites, options.insecure)
    print(f"For the server: {folder / 'server'}")
    for name in sites:
        print(f"For {name} alone: {folder / 'sites' / name}")
    print("On the server: frugalfed federation start BUNDLE")
    print("At each site:  frugalfed site start SITE --bundle BUNDLE")


def _add(options: argparse.Namespace) -> None:
    from frugalfed.deploy import bundles

    bundles.add(options.folder, options.name)
    print(f"For {options.name} alone: {options.folder / 'sites' / options.name}")
    _say_to_copy("federation.yaml")


def _revoke(options: argparse.Namespace) -> None:
    from frugalfed.deploy import bundles

    bundles.revoke(options.folder, options.name)
    print(f"{options.name} is revoked.")
    _say_to_copy("federation.yaml")


def _renew(options: argparse.Namespace) -> None:
    from frugalfed.deploy import bundles

    bundles.renew(options.folder)
    print("The server has a new certificate. Sites need nothing new.")
    _say_to_copy("server.pem")


def _upgrade(options: argparse.Namespace) -> None:
    from frugalfed.deploy import bundles

    for path in (changed := bundles.upgrade(options.folder)):
        print(f"Wrote {path}")
    print("A file that was replaced is kept as NAME.old." if changed else "It is up to date.")


def _say_to_copy(name: str) -> None:
    print(f"If the server runs from a copy of its bundle, copy server/{name} there. It notices.")


def _as_service(work: Callable[[], None]) -> None:
    """Log to the terminal, and take an interruption as the normal way to end."""
    handler, ours = logging.StreamHandler(), logging.getLogger("frugalfed")
    handler.setFormatter(logging.Formatter(LOG_FORMAT))
    ours.addHandler(handler)
    ours.setLevel(logging.INFO)
    with suppress(KeyboardInterrupt):
        work()


def _serve(options: argparse.Namespace) -> None:
    from frugalfed.deploy.events import Events
    from frugalfed.deploy.serve import serve

    given = {name: getattr(options, name) for name in ("hook", "webhook", "patience_minutes")}
    events = Events(**{name: value for name, value in given.items() if value is not None})
    _as_service(lambda: serve(options.folder, options.port, options.listen, events))


def _status(options: argparse.Namespace) -> None:
    from frugalfed.deploy.status import status

    found = status(options.folder)
    if options.serve:
        from frugalfed.deploy.status_page.app import serve_status

        serve_status(options.folder, page_commands.listening_of(options), STATUS_PORT)
    elif options.json:
        print(json.dumps(found.as_json()))
    else:
        from frugalfed.deploy.status_text import show

        show(found)


def _use_proxy(url: str | None) -> None:
    """Name it to gRPC, here and in child processes.

    Any user can read a command line, so one with a password is started anew without it.
    """
    if not url:
        return
    os.environ["grpc_proxy"] = url  # noqa: SIM112 (gRPC reads it in lower case)
    blanked = [word.replace(url, "") for word in sys.orig_argv]
    if "@" in url and blanked != sys.orig_argv:
        os.execv(sys.executable, [sys.executable, *blanked[1:]])


def _node(options: argparse.Namespace) -> None:
    _use_proxy(options.proxy)
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # read on import; the node explains failures
    from frugalfed.deploy.node import keep_node

    _as_service(lambda: keep_node(options.bundle, options.socket, options.port, options.trace))


def _start(options: argparse.Namespace) -> None:
    from frugalfed.client.by_project import projects_of
    from frugalfed.client.gate.credentials import enrol
    from frugalfed.client.site.folder import SiteFolder
    from frugalfed.core.files import locked
    from frugalfed.deploy.bundles import read_site_bundle
    from frugalfed.deploy.join import keep_site

    _use_proxy(options.proxy)
    sites = [SiteFolder(path) for path in options.sites]
    projects_of(options.sites)
    if options.socket is None if options.worker_only else options.bundle is None:
        raise InputError(
            "Give --bundle the folder from the operator, or with --worker-only a --socket."
        )
    for site in () if options.worker_only else sites:
        if (given := read_site_bundle(options.bundle).site) != site.config.name:
            print(
                f"Warning: this site is named {site.config.name}, but its bundle is for {given}. "
                f"Masked runs need `name: {given}` in {site.path / 'site.yaml'}."
            )
        enrol(site.path, options.bundle)
    with ExitStack() as stack:
        for site in sites:
            stack.enter_context(
                locked(site.path / ".start.lock", f"{site.path} is started already.")
            )
        # A socket's path must be short, which a site folder's need not be.
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        socket = options.socket or Path(scratch, "worker.sock")
        node = ["--bundle", options.bundle, "--socket", socket, "--trace", sites[0].path / ".node"]
        worker = [*(site.path for site in sites), "--socket", socket]
        _as_service(lambda: keep_site(worker, None if options.worker_only else node, socket))


def _worker(options: argparse.Namespace) -> None:
    from frugalfed.client.by_project import projects_of
    from frugalfed.client.site.folder import SiteFolder

    if bool(options.sites) == (options.virtual is not None):
        raise InputError("Give either SITE or --virtual N.")
    if options.sites:
        folders = projects_of([SiteFolder(path).path for path in options.sites])
    elif options.virtual < 0 or options.state is None:
        raise InputError("A virtual site needs a number from 0, and --state DIR.")
    elif options.data is not None and not options.data.exists():
        raise InputError(f"{options.data} does not exist. Give --data the data set's folder.")

    from frugalfed.client import relay
    from frugalfed.client.routing import Projects
    from frugalfed.client.sent_log import logging_replies
    from frugalfed.simulation.sites import standalone_worker

    first = options.sites[0] if options.sites else options.state
    first.mkdir(parents=True, exist_ok=True)
    details = RotatingFileHandler(first / "worker.log", maxBytes=2**22, backupCount=2)
    details.setFormatter(logging.Formatter(LOG_FORMAT))
    logging.getLogger("frugalfed").addHandler(details)
    if options.sites:
        worker = Projects(folders)
        _as_service(lambda: relay.serve(options.socket, worker, worker.work_ahead))
    else:
        virtual = logging_replies(standalone_worker(options.virtual, first, options.data), first)
        _as_service(lambda: relay.serve(options.socket, virtual))
