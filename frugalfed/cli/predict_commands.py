"""Using a trained model on new images: `predict`, `explain` and `export`."""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from frugalfed.cli import model_options
from frugalfed.cli.model_options import model_of, say, warn
from frugalfed.core.errors import InputError
from frugalfed.core.files import write_bytes

if TYPE_CHECKING:
    from frugalfed.data.cases import Case
    from frugalfed.nn.blueprint import SavedModel
    from frugalfed.nn.predict import Predictor


def add_to(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parsers = []
    for name, handler, text in (
        ("predict", _predict, "label the cases in a folder"),
        ("explain", _explain, "draw where in each case a model finds its class"),
        ("export", _export, "write a model as one file, to hand on or for other programs"),
    ):
        parser = commands.add_parser(name, help=text, description=text)
        model_options.add_model(parser)
        parser.set_defaults(handler=handler)
        parsers.append(parser)
    predict, explain, export = parsers
    for parser in (predict, explain):
        parser.add_argument("images", type=Path, metavar="IMAGES", help="a folder, or one file")
        model_options.add_cases(parser)
        text = "a sheet that gives images their `case`, and perhaps their `part`"
        parser.add_argument("--sheet", type=Path, metavar="SHEET", help=text)
        model_options.add_columns(parser, "image", "case", "part")
    explain.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    text = "by default the answer, or each finding in it"
    explain.add_argument("--class", "--finding", dest="name", metavar="NAME", help=text)
    predict.add_argument("--out", type=Path, required=True, metavar="FILE.csv", help="the sheet")
    model_options.add_abstaining(predict)
    export.add_argument(
        "--format", choices=["onnx", "safetensors"], help="by default as --out ends, or else onnx"
    )
    export.add_argument("--out", type=Path, required=True, metavar="FILE", help="the file")
    text = "what one run of an ONNX graph labels; by default a case if the model has parts"
    export.add_argument("--per", choices=["image", "case"], help=text)
    text = "how common each class is, as in benign=90 malignant=10 or edema=5%%; no label changes"
    for parser in (predict, export):
        parser.add_argument("--class-mix", type=_count, nargs="+", metavar="CLASS=N", help=text)


def _count(text: str) -> tuple[str, str]:
    name, _, count = text.rpartition("=")
    try:
        float(count.removesuffix("%"))
    except ValueError:
        example = "give each class with its share or count, as in benign=90 malignant=10"
        raise argparse.ArgumentTypeError(f"{example}, not {text}") from None
    return name, count


def _class_mix(options: argparse.Namespace, saved: "SavedModel") -> dict[str, float] | None:
    if options.class_mix is None:
        return None
    # Classes count against each other, and a finding against all cases.
    percent = 0.01 if saved.blueprint.form.findings else 1
    mix = {
        name: float(count.removesuffix("%")) * (percent if count.endswith("%") else 1)
        for name, count in options.class_mix
    }
    if len(mix) < len(options.class_mix):
        raise InputError("--class-mix names a class twice. Give each once.")
    return mix


def _cases(options: argparse.Namespace, model: "Predictor") -> tuple[Path, "list[Case]"]:
    """The cases of IMAGES, and the folder that their files are below."""
    from frugalfed.nn.prediction_sheet import with_unreadable

    columns = model_options.columns_of(options, options.sheet, "--sheet")
    listed = model.reader.listed(options.images, options.cases, options.sheet, columns)
    for note in listed.notes:
        warn(note)
    return listed.root, with_unreadable(listed)


def _predict(options: argparse.Namespace) -> None:
    model = model_of(options)

    from frugalfed.data.cells import write_csv
    from frugalfed.nn.prediction_sheet import FIRST_COLUMNS, PredictionSheet

    if options.out.is_file() and options.out.stat().st_size:
        with options.out.open("rb") as file:
            if ",".join(FIRST_COLUMNS).encode() not in file.read(64):
                raise InputError(
                    f"{options.out} exists, and holds no predictions. Choose another --out."
                )
    mix = _class_mix(options, model.saved)
    decision = model.decision.for_named_mix(mix, model.classes)
    root, cases = _cases(options, model)
    problems: list[str] = []
    sheet = PredictionSheet(model, problems.append, options.abstain_below or 0, mix)
    write_csv(options.out, sheet.rows(root, cases))
    for problem in sorted(problems):
        warn(problem)
    if sheet.unfamiliar:
        warn(
            f"unfamiliar cases have no label ({len(sheet.unfamiliar)} of {len(cases)}, "
            f"such as {sheet.unfamiliar[0]}). They are unlike those that the model was trained on."
        )
    if model.saved.familiar is None:
        say("Note: this model cannot tell an unfamiliar image, so it labels whatever it is given.")
    findings = model.saved.blueprint.form.findings
    if decision.point or findings:
        say(f"It answers {decision.rule(model.classes, findings)}.")
    if not decision.calibration:
        say(
            "Note: the confidence is not calibrated, so 0.8 need not mean right 8 times in 10. "
            "`frugalfed calibrate` corrects that."
        )
    can_change = (decision.mix or decision.prevalences) and mix is None
    advice = " --class-mix gives the true mix." if can_change else ""
    say(decision.assumption(model.classes) + advice)
    print(f"Wrote {options.out}")


def _explain(options: argparse.Namespace) -> None:
    model = model_of(options)

    from frugalfed.nn.explanation_sheet import SHEET, write_heat_maps

    out = options.out
    name = options.name and model_options.class_named(options.name, model)
    if out.resolve().is_relative_to(options.images.resolve()):
        raise InputError(
            f"{out} is inside {options.images}, where the maps would pass for images. "
            "Choose another --out."
        )
    if out.is_file() or (out.is_dir() and any(out.iterdir())):
        raise InputError(f"{out} exists, and is no empty folder. Choose another --out.")
    covered = write_heat_maps(model, *_cases(options, model), out, name, warn)
    if covered:
        say(
            f"The maps cover {median(covered):.0%} of the score (the median; {SHEET} has each). "
            "They show what the model used, which need not be what matters."
        )
    print(f"Wrote {out / SHEET}, and {len(covered)} heat maps")


def _export(options: argparse.Namespace) -> None:
    from frugalfed.nn.blueprint import SavedModel
    from frugalfed.results.run_folder import find_model

    out = options.out
    kind = options.format or ("safetensors" if out.suffix == ".safetensors" else "onnx")
    if out.exists() and not (kind == "onnx" and out.suffix == ".onnx"):
        raise InputError(f"{out} exists, and is no earlier ONNX export. Choose another --out.")
    saved = SavedModel.read(find_model(options.run, options.cycle))
    decision = saved.decision.for_named_mix(_class_mix(options, saved), saved.blueprint.classes)
    saved = replace(saved, decision=decision)
    if kind == "safetensors":
        saved.write(out)
    else:
        from frugalfed.nn.onnx_export import to_onnx
        from frugalfed.nn.predict import Predictor

        per_case = options.per == "case" if options.per else bool(saved.blueprint.parts)
        write_bytes(out, to_onnx(Predictor(saved), per_case))
        if per_case:
            say("The graph takes the frames of one case, and gives one answer.")
        elif saved.frozen is not None:
            say("The graph labels each image on its own. For volumes or clips, add --per case.")
    say(f"This is the model {saved.name}" + (f", from {saved.origin}." if saved.origin else "."))
    say(str(saved.guarantee or "The model does not say whether it was trained with noise."))
    print(f"Wrote {out}")
