"""Hooks of MkDocs that lay the site out as the repository is, so that each link works in both."""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]


def linked_from(page):
    """The files of the repository that a page links to, in order."""
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8"))
    paths = (Path(os.path.normpath(page.parent / target)) for target in targets)
    return [path for path in paths if path.is_file()]


def on_files(files, config):
    readme = ROOT / "README.md"
    found = [readme, *linked_from(readme), *sorted(ROOT.glob("docs/**/*.md"))]
    pages = [path for path in dict.fromkeys(found) if path.suffix == ".md"]
    config.nav = [page.relative_to(ROOT).as_posix() for page in pages]

    everything = {*pages, *(path for page in pages for path in linked_from(page))}
    ours = [
        File(path.relative_to(ROOT).as_posix(), ROOT, config.site_dir, use_directory_urls=False)
        for path in sorted(everything)
    ]
    theme = [file for file in files if file.src_dir != config.docs_dir]
    return Files([*ours, *theme])
