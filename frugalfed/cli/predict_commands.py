"""Using a trained model on new images: `predict`, `explain` and `export`."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from frugalfed.core.errors import InputError, choices
from frugalfed.core.files import write_bytes

if TYPE_CHECKING:
    from frugalfed.nn.predict import Predictor


def add_to(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parsers = []
    for name, handler, text in (
        ("predict", _predict, "label a folder of images"),
        ("explain", _explain, "draw where in each image a model finds its class"),
        ("export", _export, "write a model as one file, to hand on or for other programs"),
    ):
        parser = commands.add_parser(name, help=text, description=text)
        parser.add_argument("run", type=Path, metavar="RUN", help="a run folder, or a model file")
        parser.add_argument("--cycle", type=int, metavar="N", help="by default the run's latest")
        parser.set_defaults(handler=handler)
        parsers.append(parser)
    predict, explain, export = parsers
    for parser in (predict, explain):
        parser.add_argument("images", type=Path, metavar="IMAGES", help="a folder, or one image")
    explain.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    explain.add_argument("--class", dest="name", metavar="NAME", help="by default the answer")
    predict.add_argument("--out", type=Path, required=True, metavar="FILE.csv", help="the sheet")
    text = "give no answer with less confidence than this"
    predict.add_argument("--abstain-below", type=_share, default=0, metavar="P", help=text)
    export.add_argument(
        "--format", choices=["onnx", "safetensors"], help="by default as --out ends, or else onnx"
    )
    export.add_argument("--out", type=Path, required=True, metavar="FILE", help="the file")
    text = "how common each class is here, as in benign=90 malignant=10; it changes no label"
    for parser in (predict, export):
        parser.add_argument("--class-mix", type=_count, nargs="+", metavar="CLASS=N", help=text)


def _share(text: str) -> float:
    try:
        if 0 < (value := float(text)) < 1:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"give a number between 0 and 1, such as 0.9, not {text}")


def _count(text: str) -> tuple[str, float]:
    name, _, count = text.rpartition("=")
    try:
        return name, float(count.removesuffix("%"))
    except ValueError:
        example = "give each class with its share or count, as in benign=90 malignant=10"
        raise argparse.ArgumentTypeError(f"{example}, not {text}") from None


def _class_mix(options: argparse.Namespace) -> dict[str, float] | None:
    if options.class_mix is None:
        return None
    mix = dict(options.class_mix)
    if len(mix) < len(options.class_mix):
        raise InputError("--class-mix names a class twice. Give each once.")
    return mix


def _model(options: argparse.Namespace, device: str = "auto") -> "Predictor":
    from frugalfed.assess.load import load

    return load(options.run, options.cycle, device=device)


def _say(line: str) -> None:
    print(line, file=sys.stderr)


def _predict(options: argparse.Namespace) -> None:
    from frugalfed.data.cells import write_csv
    from frugalfed.nn.prediction_sheet import FIRST_COLUMNS, PredictionSheet, images_in

    if options.out.is_file() and options.out.stat().st_size:
        with options.out.open("rb") as file:
            if ",".join(FIRST_COLUMNS).encode() not in file.read(64):
                raise InputError(
                    f"{options.out} exists, and holds no predictions. Choose another --out."
                )
    model = _model(options)
    mix = _class_mix(options)
    decision = model.decision.for_named_mix(mix, model.classes)
    problems: list[str] = []
    images = images_in(options.images, problems.append)
    sheet = PredictionSheet(model, problems.append, options.abstain_below, mix)
    write_csv(options.out, sheet.rows(images))
    for problem in sorted(problems):
        _say(f"Warning: {problem}")
    if sheet.unfamiliar:
        _say(
            f"Warning: unfamiliar images have no label ({len(sheet.unfamiliar)} of {len(images)}, "
            f"such as {sheet.unfamiliar[0]}). They are unlike those that the model was trained on."
        )
    if model.saved.familiar is None:
        _say("Note: this model cannot tell an unfamiliar image, so it labels whatever it is given.")
    if decision.point:
        _say(f"It answers {decision.point}.")
    if not decision.calibration:
        _say(
            "Note: the confidence is not calibrated, so 0.8 need not mean right 8 times in 10. "
            "`frugalfed calibrate` corrects that."
        )
    advice = " --class-mix gives the true mix." if decision.mix and mix is None else ""
    _say(decision.assumption(model.classes) + advice)
    print(f"Wrote {options.out}")


def _explain(options: argparse.Namespace) -> None:
    model = _model(options)

    from frugalfed.nn.explanation_sheet import SHEET, write_heat_maps
    from frugalfed.nn.prediction_sheet import images_in

    out = options.out
    if options.name is not None and options.name not in model.classes:
        fix = choices(options.name, model.classes)
        raise InputError(f"The model has no class {options.name}. {fix}")
    if out.resolve().is_relative_to(options.images.resolve()):
        raise InputError(
            f"{out} is inside {options.images}, where the maps would pass for images. "
            "Choose another --out."
        )
    if out.is_file() or (out.is_dir() and any(out.iterdir())):
        raise InputError(f"{out} exists, and is no empty folder. Choose another --out.")

    def warn(problem: str) -> None:
        _say(f"Warning: {problem}")

    covered = write_heat_maps(model, images_in(options.images, warn), out, options.name, warn)
    if covered:
        _say(
            f"The maps cover {median(covered):.0%} of the score (the median; {SHEET} has each). "
            "They show what the model used, which need not be what matters."
        )
    print(f"Wrote {out / SHEET}, and a heat map for {len(covered)} of its images")


def _export(options: argparse.Namespace) -> None:
    from frugalfed.nn.blueprint import SavedModel
    from frugalfed.results.run_folder import find_model

    out = options.out
    kind = options.format or ("safetensors" if out.suffix == ".safetensors" else "onnx")
    if out.exists() and not (kind == "onnx" and out.suffix == ".onnx"):
        raise InputError(f"{out} exists, and is no earlier ONNX export. Choose another --out.")
    saved = SavedModel.read(find_model(options.run, options.cycle))
    decision = saved.decision.for_named_mix(_class_mix(options), saved.blueprint.classes)
    saved = replace(saved, decision=decision)
    if kind == "safetensors":
        saved.write(out)
    else:
        from frugalfed.nn.onnx_export import to_onnx
        from frugalfed.nn.predict import Predictor

        write_bytes(out, to_onnx(Predictor(saved)))
    _say(f"This is the model {saved.name}" + (f", from {saved.origin}." if saved.origin else "."))
    _say(str(saved.guarantee or "The model does not say whether it was trained with noise."))
    print(f"Wrote {out}")
