"""Writes the manual's generated parts: docs/reference/, and the tables of measured results."""

import argparse
import sys
from pathlib import Path

import commands
import python_names
import result_tables
import settings

DOCS = Path(__file__).parents[2] / "docs"
NOTICE = "<!-- Written by `make docs`. Change the source, and not this page. -->"
REFERENCE = {"commands": commands, "settings": settings, "python": python_names}


def pages():
    for name, module in REFERENCE.items():
        yield DOCS / f"reference/{name}.md", "\n\n".join([NOTICE, *module.blocks()]) + "\n"
    for page in [DOCS.with_name("README.md"), *DOCS.glob("*.md")]:
        yield page, result_tables.filled(page.read_text(encoding="utf-8"))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--check", action="store_true", help="write nothing; fail if any is outdated")
check = parser.parse_args().check
for path, text in pages():
    if path.exists() and path.read_text(encoding="utf-8") == text:
        continue
    if check:
        sys.exit(f"{path} is out of date. Run `make docs`.")
    path.write_text(text, encoding="utf-8")
