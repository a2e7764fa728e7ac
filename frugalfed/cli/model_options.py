"""Options that the commands on a trained model share."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from frugalfed.core.errors import InputError, choices

if TYPE_CHECKING:
    from frugalfed.nn.predict import Predictor


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run folder, or a model file")
    parser.add_argument("--cycle", type=int, metavar="N", help="by default the run's latest")


def add_cases(parser: argparse.ArgumentParser) -> None:
    text = "one case: series, study, folder, file, or a pattern; by default as in training"
    parser.add_argument("--cases", metavar="RULE", help=text)


def add_columns(parser: argparse.ArgumentParser, *roles: str) -> None:
    for role in roles:
        parser.add_argument(f"--{role}-column", metavar="NAME", help=f"the sheet's {role} column")
    parser.set_defaults(roles=roles)


def add_abstaining(parser: argparse.ArgumentParser) -> None:
    text = "give no answer with less confidence than this"
    parser.add_argument("--abstain-below", type=share, metavar="P", help=text)


def share(text: str) -> float:
    try:
        if 0 < (value := float(text)) < 1:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"give a number between 0 and 1, such as 0.9, not {text}")


def model_of(options: argparse.Namespace) -> "Predictor":
    from frugalfed.assess.load import load

    return load(options.run, options.cycle)


def columns_of(options: argparse.Namespace, sheet: Path | None, flag: str) -> dict[str, str]:
    """Role -> the column that was named for it. `flag` is what names the sheet."""
    columns = {role: name for role in options.roles if (name := getattr(options, f"{role}_column"))}
    if columns and not sheet:
        raise InputError(f"A column is named, but no sheet. Add {flag} SHEET.")
    return columns


def class_named(text: str, model: "Predictor") -> str:
    from frugalfed.data.text import folded

    if (name := {folded(each): each for each in model.classes}.get(folded(text))) is None:
        raise InputError(f"The model has no class {text}. {choices(text, model.classes)}")
    return name


def say(line: str) -> None:
    print(line, file=sys.stderr)


def warn(problem: str) -> None:
    say(f"Warning: {problem}")
