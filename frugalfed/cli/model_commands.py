"""`predict`, `evaluate` and `export`: using a trained model."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from frugalfed.core.errors import InputError
from frugalfed.core.files import write_bytes

if TYPE_CHECKING:
    from frugalfed.nn.network import Network


def add_to(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    predict = commands.add_parser("predict", help="label a folder of images")
    evaluate = commands.add_parser("evaluate", help="score a model on a site's hold-out")
    export = commands.add_parser("export", help="write a model for other programs")
    for parser, handler in ((predict, _predict), (evaluate, _evaluate), (export, _export)):
        parser.add_argument("run", type=Path, metavar="RUN", help="a run folder, or a model file")
        parser.add_argument("--cycle", type=int, metavar="N", help="by default the run's latest")
        parser.set_defaults(handler=handler)
    predict.add_argument("images", type=Path, metavar="IMAGES", help="a folder, or one image")
    predict.add_argument("--out", type=Path, required=True, metavar="FILE.csv")
    evaluate.add_argument("site", type=Path, metavar="SITE")
    evaluate.add_argument("--json", action="store_true")
    export.add_argument("--format", choices=["onnx"], default="onnx")
    export.add_argument("--out", type=Path, required=True, metavar="FILE")


def _network(options: argparse.Namespace, device: str) -> "Network":
    from frugalfed.nn.blueprint import SavedModel
    from frugalfed.results.run_folder import find_model

    saved = SavedModel.read(find_model(options.run, options.cycle))

    from frugalfed.nn.device import pick_device
    from frugalfed.nn.network import Network

    return Network.restored(saved, pick_device(device))


def _predict(options: argparse.Namespace) -> None:
    from frugalfed.data.cells import write_csv
    from frugalfed.nn.predict import COLUMNS, predictions

    if options.out.is_file() and options.out.stat().st_size:
        with options.out.open("rb") as file:
            if ",".join(COLUMNS).encode() not in file.read(64):
                raise InputError(
                    f"{options.out} exists, and holds no predictions. Choose another --out."
                )
    unreadable: list[str] = []
    write_csv(
        options.out, predictions(_network(options, "auto"), options.images, unreadable.append)
    )
    for problem in sorted(unreadable):
        print(f"Warning: {problem}", file=sys.stderr)
    print(f"Wrote {options.out}")


def _evaluate(options: argparse.Namespace) -> None:
    from frugalfed.client.site.folder import SiteFolder
    from frugalfed.client.site.real_site import held_out_of, snapshot
    from frugalfed.client.summing import probabilities
    from frugalfed.report import figures
    from frugalfed.report.terminal import show_rows
    from frugalfed.results.evaluation import Evaluation

    site, network = SiteFolder(options.site), _network(options, "auto")
    classes, inputs = network.blueprint.classes, network.blueprint.preprocessing
    held = held_out_of(site, snapshot(site, classes), inputs)
    if not held.ids:
        raise InputError(
            f"No held-out image of {options.site} has a label yet. "
            "Ask for some with `frugalfed site hold-out SITE --request 50`."
        )
    scored = Evaluation.exact(probabilities(network, held), held.labels, classes)
    if options.json:
        print(json.dumps(scored.headline() | {"evaluation": scored.model_dump()}))
        return
    show_rows([*figures.headline_rows(scored), ["Scored on", f"{scored.images} held-out images"]])
    show_rows(figures.class_rows(scored))


def _export(options: argparse.Namespace) -> None:
    if options.out.exists() and options.out.suffix != ".onnx":
        raise InputError(f"{options.out} exists, and is no earlier export. Choose another --out.")
    network = _network(options, "cpu")

    from frugalfed.nn.onnx_export import to_onnx

    write_bytes(options.out, to_onnx(network))
    print(f"Wrote {options.out}")
