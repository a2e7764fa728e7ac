"""Assessing a trained model: `evaluate`, `threshold` and `calibrate`."""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from frugalfed.cli import predict_commands
from frugalfed.core.errors import InputError, choices

if TYPE_CHECKING:
    from frugalfed.assess.cases import Cases
    from frugalfed.nn.decision import Aim, Decision
    from frugalfed.nn.predict import Model

ROLES = ("image", "label", "group")  # of a sheet's columns


def add_to(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parsers = []
    for name, handler, text in (
        ("evaluate", _evaluate, "score a model on a site's hold-out, or on labelled images"),
        ("threshold", _threshold, "give a model an operating point for one class"),
        ("calibrate", _calibrate, "make a model's probabilities match how often it is right"),
    ):
        parsers.append(parser := commands.add_parser(name, help=text, description=text))
        parser.add_argument("run", type=Path, metavar="RUN", help="a run folder, or a model file")
        parser.add_argument("--cycle", type=int, metavar="N", help="by default the run's latest")
        parser.set_defaults(handler=handler)
    evaluate, threshold, calibrate = parsers
    for parser in (evaluate, threshold, calibrate):
        parser.add_argument("site", type=Path, metavar="SITE_OR_IMAGES")
        parser.add_argument("--labels", type=Path, metavar="SHEET", help="else class folders")
        parser.add_argument("--split", metavar="NAME", help="such as test, if there are several")
        for role in ROLES:
            parser.add_argument(f"--{role}-column", metavar="NAME")
    text = "give no answer with less confidence than this"
    evaluate.add_argument("--abstain-below", type=_share, metavar="P", help=text)
    text = "at which to give each class's sensitivity; 0.9 by default"
    evaluate.add_argument("--specificity", type=_share, default=0.9, metavar="P", help=text)
    evaluate.add_argument("--json", action="store_true")
    evaluate.add_argument("--out", type=Path, metavar="FILE.html", help="also write a report")
    threshold.add_argument("--class", dest="name", required=True, metavar="NAME")
    aims = threshold.add_mutually_exclusive_group(required=True)
    aims.add_argument("--specificity", type=_share, metavar="P", help="such as 0.9")
    aims.add_argument("--sensitivity", type=_share, metavar="P")
    for parser in (threshold, calibrate):
        parser.add_argument("--out", type=Path, required=True, metavar="MODEL")
    predict_commands.add_to(commands)


def _share(text: str) -> float:
    try:
        if 0 < (value := float(text)) < 1:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"give a number between 0 and 1, such as 0.9, not {text}")


def _model(options: argparse.Namespace, device: str = "auto") -> "Model":
    from frugalfed.assess.load import load

    return load(options.run, options.cycle, device=device)


def _warn(problem: str) -> None:
    print(f"Warning: {problem}", file=sys.stderr)


def _cases(options: argparse.Namespace, model: "Model", usual_split: str | None = None) -> "Cases":
    from frugalfed.assess import cases

    columns = {role: name for role in ROLES if (name := getattr(options, f"{role}_column"))}
    if columns and not options.labels:
        raise InputError("A column is named, but no sheet. Add --labels SHEET.")
    if not (options.site / "site.yaml").exists():
        source = options.labels, columns, options.split, usual_split
        return cases.of_folder(model.network, options.site, _warn, *source)
    if options.labels or options.split:
        raise InputError(
            f"{options.site} is a site, which has its own labels and hold-out. "
            "Leave out --labels and --split, or name a folder of images."
        )
    return cases.of_site(model.network, options.site)


def _evaluate(options: argparse.Namespace) -> None:
    model = _model(options)

    from frugalfed.assess.trial import Trial
    from frugalfed.report import card, page
    from frugalfed.report.terminal import show_rows

    if options.out:
        page.earlier_page(options.out)  # refused now, not after the scoring
    cases = _cases(options, model, usual_split="test")
    trial = Trial(cases, model.classes, model.decision, options.specificity, options.abstain_below)
    if options.json:
        print(json.dumps(trial.as_json()))
    else:
        show_rows(trial.headline_rows())
        show_rows(trial.class_rows())
    if out := options.out:
        title = f"{options.run.resolve().name} on {options.site.resolve().name}"
        facts = card.of_model(model.network.blueprint, model.decision)
        page.write_page(out, title, trial.blocks(facts), out.with_name(f"{out.stem}_files"))
        print(f"Wrote {out}", file=sys.stderr if options.json else sys.stdout)


def _threshold(options: argparse.Namespace) -> None:
    _check_model_out(options.out)
    model = _model(options)

    from frugalfed.assess.trial import OPTIMISTIC, Trial
    from frugalfed.assess.tuning import with_point
    from frugalfed.data.text import folded
    from frugalfed.report.figures import with_interval

    if (name := {folded(each): each for each in model.classes}.get(folded(options.name))) is None:
        fix = choices(options.name, model.classes)
        raise InputError(f"The model has no class {options.name}. {fix}")
    aim: Aim = "specificity" if options.specificity else "sensitivity"
    cases = _cases(options, model)
    decision = with_point(model.decision, cases, model.classes, name, aim, getattr(options, aim))
    found = Trial(cases, model.classes, decision).scored.per_class[name]
    print(f"It answers {decision.point}.")
    print(f"Sensitivity is {with_interval(found.sensitivity)},", end=" ")
    print(f"and specificity {with_interval(found.specificity)}, on {cases}. {OPTIMISTIC}")
    _write_model(model, decision, options.out)


def _calibrate(options: argparse.Namespace) -> None:
    _check_model_out(options.out)
    model = _model(options)

    from frugalfed.assess.trial import OPTIMISTIC, Trial
    from frugalfed.assess.tuning import calibrated
    from frugalfed.report.figures import percent

    cases = _cases(options, model)
    decision = calibrated(model.decision, cases)
    old, new = (Trial(cases, model.classes, each) for each in (model.decision, decision))
    print(f"Fitted on {cases}. {OPTIMISTIC}")
    print(f"Calibration error: from {old.calibration_error:.3f} to {new.calibration_error:.3f}")
    for name in ("accuracy", "balanced_accuracy"):
        before, after = (percent(each.scored.headline()[name]) for each in (old, new))
        print(f"{name.replace('_', ' ').capitalize()}: from {before} to {after}")
    _write_model(model, decision, options.out)


def _check_model_out(out: Path) -> None:
    """A model may be in use, or be a run's own, so none is replaced."""
    if out.exists():
        raise InputError(f"{out} exists. Choose another --out, or delete it first.")


def _write_model(model: "Model", decision: "Decision", out: Path) -> None:
    replace(model.saved, decision=decision).write(out)
    print(f"Wrote {out}")
