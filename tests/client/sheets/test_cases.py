"""Sheets that join files into cases or label them by name, and exports of cases."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from sites import (
    check,
    cli,
    import_text,
    labels,
    make_site,
    put,
    put_dicom,
    read_csv,
    request,
    write_csv,
)

from frugalfed.client.site.config import SiteConfig

EYES = [f"{number}_{side}.png" for number in range(2) for side in ("left", "right")]
BOTH = "image,image2,label\n0_left,0_right,a\n1_left,1_right,b\n"


def by_file(text):
    return dict(zip(EYES, text, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        BOTH,
        BOTH.replace("image,image2", "Left image,Right image"),
        "image,case,label\n0_left,p0,a\n0_right,p0,\n1_left,p1,b\n1_right,P1,b\n",
    ],
)
def test_a_sheet_joins_both_eyes_and_labels_the_case_once(text):
    Path("sheet.csv").write_text(text)
    assert "Imported 2 labels and 0 skips; 0 seen" in make_site(EYES, "--labels", "sheet.csv")
    assert labels() == by_file("aabb")
    assert (check()["cases"], check()["labelled"]) == (2, 2)
    assert SiteConfig.read(Path("site")).parts == ("left", "right")
    assert "Imported 0 labels and 0 skips; 2 seen" in import_text(text)


def test_a_later_sheet_of_cases_gives_the_site_its_parts():
    make_site(EYES)
    import_text(BOTH)
    assert SiteConfig.read(Path("site")).parts == ("left", "right")
    assert labels() == by_file("aabb")


def test_a_refused_sheet_and_a_dry_run_join_nothing():
    make_site(EYES)
    import_text(BOTH, "--dry-run")
    import_text(BOTH + "lost,0_right,a", status=2)
    assert check()["cases"] == 4
    shown = import_text("image,case\n0_left,p0\n0_right,p0\n1_left,NA\n1_right,NA")
    assert "make 3 cases, not 4" in shown
    import_text("case,label\nP0,c")
    assert labels() == dict.fromkeys(EYES[:2], "c")


def test_a_case_whose_files_get_different_classes_is_named_and_gets_none():
    make_site(EYES, "--cases", r"^(\d+)_")
    text = "image,label\n0_left,a\n0_right,b\n1_left,c"
    assert "row 3: it labels 0_right differently from row 2" in import_text(text, status=2)
    import_text(text, "--skip-bad-rows")
    assert labels() == dict.fromkeys(EYES[2:], "c")


def test_the_findings_of_a_cases_files_add_up():
    for index, path in enumerate(EYES):
        put(f"images/{path}", index=index)
    cli("site", "init", "site", "--images", "images", "--findings", "a,b", "--cases", r"^(\d+)_")
    text = "image,label\n0_left,a\n0_right,?b\n1_left,a\n1_right,typo"
    assert "so it has them all (1 case)" in import_text(text, "--skip-bad-rows")
    assert labels() == dict.fromkeys(EYES[:2], "a|?b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,case,patient\n0_left,c,p0\n1_left,c,p1", "gives the case c another patient"),
        ("image,case\n0_left,c\n0_left,d", "gives 0_left another case or part"),
        ("image,case\nlost,c", "matches no image"),
        ("case,label\nlost,a", "no image is of the case or study 'lost'"),
    ],
)
def test_a_sheet_of_cases_that_could_mislead_is_refused(text, message):
    make_site(EYES)
    assert message in import_text(text, status=2)


@pytest.mark.parametrize(
    "text",
    [
        "patient_id,study_uid,label\nP,1.2.0,a\nP,1.2.1,b",
        "SeriesInstanceUID,label\n1.3.0,a\n1.3.1,b",
        "subject_id,study_id,label\nP,50,a\nP,51,b",
        "image,label\np/s50,a\ns51/,b",
    ],
)
@pytest.mark.parametrize("modality", ["CT", "CR"])
def test_a_study_a_series_or_a_folder_stands_for_its_files(text, modality):
    for index in range(4):
        study = index // 2
        ids = {"StudyInstanceUID": f"1.2.{study}", "SeriesInstanceUID": f"1.3.{study}"}
        put_dicom(
            f"site-images/p/s5{study}/{index}",
            index,
            "P",
            Modality=modality,
            InstanceNumber=index,
            **ids,
        )
    make_site([])
    import_text(text)
    assert "".join(label for _, label in sorted(labels().items())) == "aabb"


def test_a_row_about_a_scout_is_counted_and_is_no_bad_row():
    series = {"Modality": "CT", "StudyInstanceUID": "1.2", "SeriesInstanceUID": "1.3"}
    for index, kind in enumerate(["LOCALIZER", "AXIAL", "AXIAL"]):
        kinds = ["ORIGINAL", "PRIMARY", kind]
        put_dicom(f"site-images/{index}", index, "P", ImageType=kinds, **series)
    make_site([])
    shown = import_text("image,label\n0,a\n1,a\n2,a")
    assert "Imported 1 labels" in shown
    assert "Left out 1 row about files that are in no case" in shown


def test_an_answer_to_an_image_that_has_been_joined_since_goes_to_its_case():
    make_site(EYES)
    request(EYES[:1])
    cli("site", "export", "site", "--out", "ask.csv")
    import_text("image,image2\n0_left,0_right")
    write_csv("ask.csv", [row | {"label": "c"} for row in read_csv("ask.csv")])
    cli("site", "import", "site", "ask.csv")
    assert (labels(), check()["requested"]) == (dict.fromkeys(EYES[:2], "c"), 0)


def test_an_export_has_a_row_and_a_montage_for_each_case():
    shades = np.arange(1, 5, dtype=np.uint8) * 50
    Path("site-images").mkdir()
    stack = np.tile(shades[:, None, None], (1, 16, 16))
    tifffile.imwrite("site-images/stack.tif", stack, photometric="minisblack")
    make_site(EYES[:2], "--cases", r"^(\d+)_")
    request(["stack.tif", EYES[0]])
    cli("site", "export", "site", "--out", "ask.csv")
    rows = read_csv("ask.csv")
    volume, eyes = (np.array(Image.open(row["preview"])) for row in rows)
    assert volume[128::256, 128::256].ravel().tolist() == shades.tolist()
    assert eyes.shape == (256, 512)
    cli("site", "export", "site", "--out", "ask.json")
    assert len(json.loads(Path("ask.json").read_text())) == 2
    write_csv("ask.csv", [row | {"label": "b"} for row in rows])
    cli("site", "import", "site", "ask.csv")
    assert labels() == dict.fromkeys(["stack.tif", *EYES[:2]], "b")
