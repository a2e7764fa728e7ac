"""Assessing a trained model: `evaluate`, `threshold` and `calibrate`."""

import argparse
import json
import sys
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from frugalfed.cli import predict_commands
from frugalfed.core.errors import InputError, choices

if TYPE_CHECKING:
    from frugalfed.assess.cases import ScoredCases
    from frugalfed.nn.predict import Predictor
    from frugalfed.targets.decision import Aim, Decision

ROLES = ("image", "label", "group")  # of a sheet's columns
CROSS_VALIDATED = "Each image was judged by a {} that was chosen without its patient."


def add_to(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parsers = []
    for name, handler, text in (
        ("evaluate", _evaluate, "score a model on sites' hold-outs, or on labelled images"),
        ("threshold", _threshold, "give a model an operating point for one class"),
        ("calibrate", _calibrate, "make a model's probabilities match how often it is right"),
    ):
        parser = commands.add_parser(name, help=text, description=text)
        parser.set_defaults(handler=handler)
        _add_model_and_images(parser)
        parsers.append(parser)
    evaluate, threshold, calibrate = parsers
    text = "give no answer with less confidence than this"
    evaluate.add_argument("--abstain-below", type=_share, metavar="P", help=text)
    text = "at which to give each class's sensitivity; 0.9 by default"
    evaluate.add_argument("--specificity", type=_share, default=0.9, metavar="P", help=text)
    evaluate.add_argument("--json", action="store_true", help="print the figures for programs")
    evaluate.add_argument("--out", type=Path, metavar="FILE.html", help="also write a report")
    threshold.add_argument("--class", dest="name", required=True, help="the class to find")
    aims = threshold.add_mutually_exclusive_group(required=True)
    text = "the share of the other images to clear, such as 0.9"
    aims.add_argument("--specificity", type=_share, metavar="P", help=text)
    aims.add_argument("--sensitivity", type=_share, metavar="P", help="the share of it to find")
    text = "also learn how common each class is, and answer the rare ones less often"
    calibrate.add_argument("--change-answers", action="store_true", help=text)
    for parser in (threshold, calibrate):
        parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="a new file")
    predict_commands.add_to(commands)


def _add_model_and_images(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run folder, or a model file")
    text = "one folder of images, or sites; by default a pilot's own sites"
    parser.add_argument("sources", type=Path, nargs="*", metavar="SITE_OR_IMAGES", help=text)
    parser.add_argument("--cycle", type=int, metavar="N", help="by default the run's latest")
    parser.add_argument("--labels", type=Path, metavar="SHEET", help="else class folders")
    parser.add_argument("--split", metavar="NAME", help="such as test, if there are several")
    for role in ROLES:
        parser.add_argument(f"--{role}-column", metavar="NAME", help=f"the sheet's {role} column")
    parser.add_argument("--groups", help="patients: `folder`, or a pattern, as in `site init`")
    text = "patient ids that were also trained on belong to other people here"
    parser.add_argument("--other-patients", action="store_true", help=text)


def _share(text: str) -> float:
    try:
        if 0 < (value := float(text)) < 1:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"give a number between 0 and 1, such as 0.9, not {text}")


def _model(options: argparse.Namespace) -> "Predictor":
    from frugalfed.assess.load import load

    return load(options.run, options.cycle)


def _warn(problem: str) -> None:
    print(f"Warning: {problem}", file=sys.stderr)


def _sources(options: argparse.Namespace) -> list[Path]:
    """Each once. With none named, a pilot's sites."""
    from frugalfed.results.run_folder import RunFolder

    if options.sources:
        return list({path.resolve(): path for path in options.sources}.values())
    if options.run.is_dir():
        folder = RunFolder(options.run)
        if folder.settings.sites and folder.settings.superlink is None:
            folder.check_sites()
            return [Path(site) for site in folder.settings.sites]
    raise InputError(f"{options.run} is no pilot. Name a site, or a folder of labelled images.")


def _cases(
    options: argparse.Namespace, model: "Predictor", usual_split: str | None = None
) -> "ScoredCases":
    from frugalfed.assess import cases
    from frugalfed.assess.pooling import pooled
    from frugalfed.assess.training import Training

    columns = {role: name for role in ROLES if (name := getattr(options, f"{role}_column"))}
    if columns and not options.labels:
        raise InputError("A column is named, but no sheet. Add --labels SHEET.")
    sources = _sources(options)
    folders = [path for path in sources if not (path / "site.yaml").exists()]
    if folders and len(sources) > 1:
        raise InputError(f"{folders[0]} is no site. Name either sites, or one folder of images.")
    if not folders and (options.labels or options.split or options.groups):
        raise InputError(
            f"{sources[0]} is a site, which has its own labels, patients and hold-out. "
            "Leave out --labels, --split and --groups, or name a folder of images."
        )
    training = Training.of(options.run, model.saved, same_ids=not options.other_patients)
    if folders:
        how = options.labels, columns, options.split, usual_split, training, options.groups
        return cases.score_folder(model, folders[0], _warn, *how)
    parts = []
    for site in sources:
        try:
            parts.append(cases.score_site(model, site, training))
        except cases.NoHeldOutLabel as error:
            if site == sources[-1] and not parts:
                raise
            _warn(str(error))
    return pooled(parts)


def _evaluate(options: argparse.Namespace) -> None:
    from frugalfed.report import page

    if options.out:
        page.check_out(options.out)  # refused now, not after the scoring
    model = _model(options)

    from frugalfed.assess.trial import Trial
    from frugalfed.report import card
    from frugalfed.report.figures import listed
    from frugalfed.report.terminal import show_rows

    cases = _cases(options, model, usual_split="test")
    trial = Trial(cases, model.classes, model.decision, options.specificity, options.abstain_below)
    if options.json:
        print(json.dumps({"model": model.saved.name} | trial.as_json()))
    else:
        show_rows([["Model", card.name_of(model.saved)], *trial.headline_rows()])
        show_rows(trial.class_rows())
        for line in trial.caveats:
            print(line)
    if out := options.out:
        sources = listed([path.resolve().name for path in _sources(options)])
        title = f"{options.run.resolve().name} on {sources}"
        about = f"Model {card.name_of(model.saved)}. Evaluated on {date.today()}."
        blocks = trial.blocks(card.of_model(model.saved))
        page.write_page(out, title, blocks, out.with_name(f"{out.stem}_files"), about)
        print(f"Wrote {out}", file=sys.stderr if options.json else sys.stdout)


def _threshold(options: argparse.Namespace) -> None:
    _check_model_out(options.out)
    model = _model(options)

    from frugalfed.assess.costs import PointCost
    from frugalfed.assess.trial import caveats, likeliest
    from frugalfed.assess.tuning import with_point
    from frugalfed.data.text import folded
    from frugalfed.report.terminal import show_rows

    classes = model.classes
    if (name := {folded(each): each for each in classes}.get(folded(options.name))) is None:
        raise InputError(f"The model has no class {options.name}. {choices(options.name, classes)}")
    aim: Aim = "specificity" if options.specificity else "sensitivity"
    cases = _cases(options, model)
    tuned = with_point(model.decision, cases, classes, name, aim, getattr(options, aim))
    cost = PointCost(cases, classes, name, likeliest(cases, classes, model.decision), tuned.chosen)
    print(f"It answers {tuned.decision.point}.", cost, sep="\n")
    show_rows(cost.rows())
    print(f"\nOn {cases}.", CROSS_VALIDATED.format("threshold"), *caveats(cases))
    _write_model(model, tuned.decision, "the operating point", options.out)


def _calibrate(options: argparse.Namespace) -> None:
    _check_model_out(options.out)
    model = _model(options)

    from frugalfed.assess.trial import Trial, caveats
    from frugalfed.assess.tuning import calibrated
    from frugalfed.report.terminal import show_rows
    from frugalfed.results.curves import calibration_error

    cases = _cases(options, model)
    tuned = calibrated(model.decision, cases, model.classes, options.change_answers)
    before = Trial(cases, model.classes, model.decision)
    right = tuned.chosen == cases.labels
    error = calibration_error(tuned.confidence, right)
    print(f"Calibration error: from {before.calibration_error:.3f} to {error:.3f}")
    if options.change_answers:
        rows = [["Class", "Images", "Found before", "Found now"]]
        for at, name in enumerate(model.classes):
            own = cases.labels == at
            rows.append([name, *(str(e.sum()) for e in (own, before.right[own], right[own]))])
        show_rows(rows)
    else:
        print("Only its confidence changes: every answer stays as it was.")
    print(f"On {cases}.", CROSS_VALIDATED.format("calibration"), *caveats(cases))
    if error > before.calibration_error:
        _warn("these images do not show that the new confidence is better than the old.")
    _write_model(model, tuned.decision, "the calibration", options.out)


def _check_model_out(out: Path) -> None:
    """A model may be in use, or be a run's own, so none is replaced."""
    if out.exists():
        raise InputError(f"{out} exists. Choose another --out, or delete it first.")


def _write_model(model: "Predictor", decision: "Decision", fitted: str, out: Path) -> None:
    """What was `fitted` rests on exact labels, so no privacy guarantee covers it."""
    guarantee = model.saved.guarantee and model.saved.guarantee.excepting(fitted)
    replace(model.saved, decision=decision, guarantee=guarantee).write(out)
    print(f"Wrote {out}")
