"""Finds the commands that the manual shows."""

import re
import shlex
from typing import NamedTuple

from kit import ROOT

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


def status_of(command):
    """A comment gives any exit status but 0."""
    status = re.search(r"status (\d)", command.comment)
    return int(status[1]) if status else 0
