"""The reference of commands, from the parser itself."""

import argparse

from markup import sentence, table

from frugalfed.cli.main import _parser


def blocks():
    yield "# Commands"
    yield "Each command also prints this with `--help`. [Settings](settings.md) has the overrides."
    for parser, summary in commands_of(_parser()):
        arguments = [
            action
            for action in parser._actions
            if action.dest != "help" and action.help != argparse.SUPPRESS
        ]
        yield f"## {parser.prog}"
        yield sentence(summary)
        if arguments:
            rows = [[f"`{written(action)}`", explained(action)] for action in arguments]
            yield table(["Argument", "Means"], rows)


def commands_of(parser, summary=""):
    """(parser, summary) for each command that has no commands below it."""
    groups = [each for each in parser._actions if isinstance(each, argparse._SubParsersAction)]
    if not groups:
        yield parser, summary
    for group in groups:
        for listed in group._choices_actions:
            yield from commands_of(group.choices[listed.dest], listed.help)


def written(action):
    value = action.metavar or action.dest.upper()
    if action.choices and not action.metavar:
        value = "{" + ",".join(map(str, action.choices)) + "}"
    shapes = {0: "", "?": f"[{value}]", "*": f"[{value} ...]", "+": f"{value} ..."}
    return f"{', '.join(action.option_strings)} {shapes.get(action.nargs, value)}".strip()


def explained(action):
    parts = [sentence(action.help % vars(action))] if action.help else []
    if action.required and action.option_strings:
        parts.append("Required.")
    if action.default and action.nargs != 0 and "default" not in (action.help or ""):
        parts.append(f"By default `{action.default}`.")
    return " ".join(parts)
