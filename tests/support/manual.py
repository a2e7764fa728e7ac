"""Finds the commands that the manual shows, and runs them as a reader would."""

import os
import re
import shlex
from typing import NamedTuple

from kit import ROOT
from sites import cli

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


class Command(NamedTuple):
    words: list[str]
    comment: str


def commands_of(page):
    """Every line of the page's blocks of shell commands."""
    for block in re.findall(r"(?s)```sh\n(.*?)```", (ROOT / page).read_text()):
        for line in block.replace("\\\n", " ").splitlines():
            if words := shlex.split(line, comments=True):
                yield Command(words, line.partition(" # ")[2])


def follow(page, *overrides):
    """Run a page's commands in order, and yield each with what it printed.

    A comment gives any status but 0. A command that serves a page is left to the page's tests.
    """
    for words, comment in commands_of(page):
        if words[0] == "cd":
            os.chdir(words[1])
        elif words[0] == "frugalfed" and "serves" not in comment:
            status = re.search(r"status (\d)", comment)
            more = overrides if words[1] == "simulate" else ()
            yield words, cli(*words[1:], *more, status=int(status[1]) if status else 0)
