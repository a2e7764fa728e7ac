"""Assessing a trained model: `evaluate`, `threshold` and `calibrate`."""

import argparse
import json
import sys
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from frugalfed.cli import model_options, predict_commands
from frugalfed.cli.model_options import class_named, model_of, share, warn
from frugalfed.core.errors import InputError

if TYPE_CHECKING:
    from frugalfed.assess.cases import ScoredCases
    from frugalfed.nn.predict import Predictor
    from frugalfed.targets.decision import Aim, Decision


def add_to(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parsers = []
    for name, handler, text in (
        ("evaluate", _evaluate, "score a model on sites' hold-outs, or on labelled images"),
        ("threshold", _threshold, "give a model an operating point for a class or findings"),
        ("calibrate", _calibrate, "make a model's probabilities match how often it is right"),
    ):
        parser = commands.add_parser(name, help=text, description=text)
        parser.set_defaults(handler=handler)
        _add_model_and_images(parser)
        parsers.append(parser)
    evaluate, threshold, calibrate = parsers
    model_options.add_abstaining(evaluate)
    text = "at which to give each class's sensitivity; 0.9 by default"
    evaluate.add_argument("--specificity", type=share, default=0.9, metavar="P", help=text)
    evaluate.add_argument("--json", action="store_true", help="print the figures for programs")
    evaluate.add_argument("--out", type=Path, metavar="FILE.html", help="also write a report")
    text = "the class to find; of findings, by default each"
    threshold.add_argument("--class", "--finding", dest="name", metavar="NAME", help=text)
    aims = threshold.add_mutually_exclusive_group(required=True)
    text = "the share of the other cases to clear, such as 0.9"
    aims.add_argument("--specificity", type=share, metavar="P", help=text)
    aims.add_argument("--sensitivity", type=share, metavar="P", help="the share of it to find")
    text = "also learn how common each class is, and answer the rare ones less often"
    calibrate.add_argument("--change-answers", action="store_true", help=text)
    for parser in (threshold, calibrate):
        parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="a new file")
    predict_commands.add_to(commands)


def _add_model_and_images(parser: argparse.ArgumentParser) -> None:
    model_options.add_model(parser)
    text = "one folder of images, or sites; by default a pilot's own sites"
    parser.add_argument("sources", type=Path, nargs="*", metavar="SITE_OR_IMAGES", help=text)
    parser.add_argument("--labels", type=Path, metavar="SHEET", help="else class folders")
    parser.add_argument("--split", metavar="NAME", help="such as test, if there are several")
    model_options.add_columns(parser, "image", "label", "group", "case", "part")
    model_options.add_cases(parser)
    parser.add_argument("--groups", help="patients: `folder`, or a pattern, as in `site init`")
    text = "patient ids that were also trained on belong to other people here"
    parser.add_argument("--other-patients", action="store_true", help=text)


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

    columns = model_options.columns_of(options, options.labels, "--labels")
    sources = _sources(options)
    folders = [path for path in sources if not (path / "site.yaml").exists()]
    if folders and len(sources) > 1:
        raise InputError(f"{folders[0]} is no site. Name either sites, or one folder of images.")
    if not folders and (options.labels or options.split or options.groups or options.cases):
        raise InputError(
            f"{sources[0]} is a site, which has its own labels, cases, patients and hold-out. "
            "Leave out --labels, --split, --cases and --groups, or name a folder of images."
        )
    training = Training.of(options.run, model.saved, same_ids=not options.other_patients)
    if folders:
        return cases.score_folder(
            model,
            folders[0],
            warn,
            sheet=options.labels,
            columns=columns,
            split=options.split,
            usual_split=usual_split,
            training=training,
            groups=options.groups,
            rule=options.cases,
        )
    parts = []
    for site in sources:
        try:
            parts.append(cases.score_site(model, site, training))
        except cases.NoHeldOutLabel as error:
            if site == sources[-1] and not parts:
                raise
            warn(str(error))
    return pooled(parts)


def _evaluate(options: argparse.Namespace) -> None:
    from frugalfed.report import page

    if options.out:
        page.check_out(options.out)  # refused now, not after the scoring
    model = model_of(options)

    from frugalfed.assess.finding_trial import FindingTrial
    from frugalfed.assess.trial import Trial
    from frugalfed.report import card
    from frugalfed.report.figures import listed
    from frugalfed.report.terminal import show_rows

    cases = _cases(options, model, usual_split="test")
    kind = FindingTrial if cases.has_findings else Trial
    trial = kind(cases, model.classes, model.decision, options.specificity, options.abstain_below)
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
    model = model_of(options)
    findings = model.saved.blueprint.form.findings
    if options.name is None and not findings:
        raise InputError(f"Say which class to find: --class and one of {', '.join(model.classes)}.")
    names = model.classes if options.name is None else [class_named(options.name, model)]
    aim: Aim = "specificity" if options.specificity else "sensitivity"
    cases = _cases(options, model)

    from frugalfed.cli import tuning_tables

    if findings:
        decision = tuning_tables.finding_points(model, cases, names, aim, getattr(options, aim))
    else:
        decision = tuning_tables.class_point(model, cases, names[0], aim, getattr(options, aim))
    _write_model(model, decision, "the operating point", options.out)


def _calibrate(options: argparse.Namespace) -> None:
    _check_model_out(options.out)
    model = model_of(options)
    cases = _cases(options, model)

    from frugalfed.cli.tuning_tables import class_calibration, finding_calibration

    calibration = finding_calibration if cases.has_findings else class_calibration
    decision = calibration(model, cases, options.change_answers)
    _write_model(model, decision, "the calibration", options.out)


def _check_model_out(out: Path) -> None:
    """A model may be in use, or be a run's own, so none is replaced."""
    if out.exists():
        raise InputError(f"{out} exists. Choose another --out, or delete it first.")


def _write_model(model: "Predictor", decision: "Decision", fitted: str, out: Path) -> None:
    """What was `fitted` rests on exact labels, so no privacy guarantee covers it."""
    guarantee = model.saved.guarantee and model.saved.guarantee.excepting(fitted)
    replace(model.saved, decision=decision, guarantee=guarantee).write(out)
    print(f"Wrote {out}")
