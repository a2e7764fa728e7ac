"""The headings by which a sheet's columns are known."""

import re
from collections.abc import Mapping, Sequence

from frugalfed.data.text import folded

ID_COLUMN = "frugalfed_id"
ASKED_COLUMN = "choose_from"  # in an export, the findings that the site had then

_PATIENT = ("patient", "subject", "participant", "person", "pat", "pt", "subj")
_NUMBER = ("id", "", "number", "no", "nr", "code")
_STUDY = ("studyinstanceuid", "studyuid", "accessionnumber", "accession", "examid")
# Per role, its own name and then others that sheets use for it.
HEADINGS = {
    "image": ("image", "file", "filename", "path", "filepath", "imagepath",
              "imagename", "imageid", "imagefile", "img", "imageindex"),
    "label": ("label", "class", "classname", "diagnosis", "dx", "category"),
    # Often free text, so at a site of classes they are the label only if nothing else is.
    "findings": ("finding", "findings", "findinglabels", "findinglabel", "labels", "diagnoses"),
    "present": ("present", "presence", "positive", "value", "status"),
    # In many sheets, `group` is the arm of a study.
    "group": (*(who + end for who in _PATIENT for end in _NUMBER), "mrn", "pid",
              "medicalrecordnumber", "nhsnumber", "lesionid", "group", "groupid", "caseid",
              *_STUDY),
    "study": ("seriesinstanceuid", "seriesuid", "seriesid", "series", *_STUDY, "studyid", "study",
              "caseid"),
    "case": ("case",),
    "part": ("part",),
    "laterality": ("laterality", "side", "leftright", "eye", "imagelaterality"),
    "confidence": ("confidence", "labelconfidence", "confidencescore", "confidencepercent", "conf",
                   "certainty", "probability", "prob"),
    "id": ("frugalfedid",),
    "asked": ("choosefrom",),
    "who": ("annotator", "radid"),
    "annotation": ("annotationid",),
    "at": ("updatedat",),
    "source": ("source",),
    "split": ("split",),
}  # fmt: skip
_BEST_FIRST = ("group", "study", "confidence", "present")
_REPEATED = ("image", "label", "findings")  # as in `label, label2` or `left image, right image`
SIDES = ("left", "right")
_QUALIFIED = re.compile(r"(left|right|primary|secondary|second|third|)(.*?)(left|right|\d*)")


def key_of(heading: str) -> str:
    return re.sub(r"[\W_]", "", folded(heading))


def stem_and_qualifier(heading: str) -> tuple[str, str]:
    """`image` and `2` of `Image 2`; `fundus` and `left` of `Left-Fundus`."""
    match = _QUALIFIED.fullmatch(key_of(heading))
    assert match is not None
    return match[2], match[1] + match[3]


def columns_by_role(header: Sequence[str], chosen: Mapping[str, str]) -> dict[str, list[int]]:
    """For each role, the columns that could have it. `chosen` maps roles to the user's headings."""
    keys = [key_of(cell) for cell in header]
    named = {role: _named(keys, headings) for role, headings in chosen.items()}
    taken = {at for columns in named.values() for at in columns}
    found = {}
    for role, names in HEADINGS.items():
        known = [at for at, key in enumerate(keys) if key in names and at not in taken]
        if role in named:
            found[role] = named[role]
        elif role in _BEST_FIRST:
            found[role] = sorted(known, key=lambda at: names.index(keys[at]))
        else:
            found[role] = [at for at in known if keys[at] == names[0]] or known
        if role in _REPEATED and role not in named:
            stems = {keys[at] for at in found[role]} or set(names)
            further = {at for at, key in enumerate(keys) if _qualifies(key, stems)}
            columns = sorted({*found[role], *(further - taken)})
            found[role] = sorted(columns, key=lambda at: stem_and_qualifier(keys[at])[1])
    return found


def _named(keys: Sequence[str], headings: str) -> list[int]:
    """The column with that heading, or those that it lists as `a,b`. None, if one is missing."""
    for wanted in ([key_of(headings)], [key_of(each) for each in headings.split(",")]):
        if set(keys).issuperset(wanted):
            return [at for at, key in enumerate(keys) if key in wanted]
    return []


def _qualifies(heading: str, stems: set[str]) -> bool:
    stem, qualifier = stem_and_qualifier(heading)
    return bool(qualifier) and (stem in stems or f"{stem}s" in stems)
