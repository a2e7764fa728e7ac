"""A report as each browser really prints it. It is here to share the page's browsers."""

import io
import re
import unicodedata
from pathlib import Path

import numpy as np
from pages import SEVEN
from pypdf import PdfReader

from frugalfed.assess.cases import ScoredCases
from frugalfed.assess.trial import Trial
from frugalfed.report.page import write_page
from frugalfed.targets.decision import Decision

TEXTS = """() => [...document.querySelectorAll("h1, h2, h3, summary, th, td")]
  .filter((each) => !each.closest(".on-paper + .scrolls"))  // too wide, which the paper says
  .map((each) => each.textContent)"""


def words(text):
    without_ligatures = unicodedata.normalize("NFKC", text)
    return set(re.findall(r"[a-z]{2,}|\d+", without_ligatures.lower()))


def test_every_heading_and_cell_is_printed_in_whole_words_though_its_section_is_closed(visit):
    classes = SEVEN.split(",")
    probs = np.random.default_rng(0).dirichlet(np.ones(7), 210)
    trial = Trial(ScoredCases(probs, np.arange(210) % 7, np.arange(210)), classes, Decision())
    path = Path("report.html").absolute()
    write_page(path, "Test", trial.blocks([]))
    page = visit(path.as_uri())
    wanted = words(" ".join(page.evaluate(TEXTS)))
    sheets = PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    printed = words(" ".join(sheet.extract_text() for sheet in sheets))
    assert words(SEVEN) < wanted
    assert wanted - printed == set()
