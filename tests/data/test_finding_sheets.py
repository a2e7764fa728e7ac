"""Sheets of findings as they are published and saved, read without a site."""

from pathlib import Path

import openpyxl
import pytest

from frugalfed.core.errors import InputError
from frugalfed.data import sheet
from frugalfed.data.naming import BadRow, Naming, classes_among
from frugalfed.targets.labels import by_majority

FINDINGS = Naming(classes=("Edema", "Mass", "Pleural Effusion"), findings=True)
CLASSES = Naming(classes=FINDINGS.classes)
EXPECTED = {"1": "Edema|Pleural Effusion", "2": "none", "3": "Mass", "4": ""}
JOINED = "image,label\n1,Edema|Pleural Effusion\n2,none\n3,Mass\n4,\n"
COLUMNS = "image,Edema,Mass,Pleural Effusion\n1,1,0,1\n2,0,0,0\n3,0,1,0\n4,,,\n"
ROWS = "image,finding\n1,Edema\n3,Mass\n2,No Finding\n1,Pleural Effusion\n1,Edema\n4,\n"
SEVERAL = "image,label,label2,label3\n1,Edema,Pleural Effusion,\n2,Normal,,\n3,Mass,-,none\n4,,,\n"
LAYOUTS = [
    JOINED,
    JOINED.replace("|", " ; "),
    JOINED.replace("Edema|Pleural Effusion", '"pleural effusion, EDEMA,"'),
    JOINED.replace(",", ";").replace("|", ","),
    JOINED.replace("Edema|Pleural Effusion", "\"['Edema', ' Pleural Effusion']\""),
    JOINED.replace("image,label", "Image Index,Finding Labels").replace("none", "No Finding"),
    "label2,label,image\nEdema,Pleural Effusion,1\n,none,2\n,Mass,3\n,,4\n",
    COLUMNS,
    COLUMNS.replace(",1", ",1.0").replace(",0", ",0.0"),
    COLUMNS.replace(",1", ",TRUE").replace(",0", ",FALSE"),
    COLUMNS.replace(",1", ",yes").replace(",0", ",No"),
    "image,No Finding,Edema,Mass,Pleural Effusion\n1,,x,,X\n2,x,,,\n3,,,x,\n4,,,,\n",
    ROWS,
    SEVERAL,
    SEVERAL.replace("label,label2,label3", "Finding 1,Finding 2,Finding 3"),
]


def rows_in(text, naming=FINDINGS, skip=False, **columns):
    Path("sheet.csv").write_text(text)
    return sheet.read(Path("sheet.csv"), columns, naming, skip_other_findings=skip)


def labels_in(rows, naming=FINDINGS):
    if problem := next((row.problem for row in rows if row.problem), None):
        raise BadRow(problem)
    return {row.image: row.label and naming.label_in(row.label) for row in rows}


@pytest.mark.parametrize("text", LAYOUTS)
def test_each_layout_gives_the_same_findings(text):
    assert labels_in(rows_in(text)) == EXPECTED


@pytest.mark.parametrize("text", LAYOUTS)
def test_a_sheet_with_no_list_tells_its_findings(text):
    rows = rows_in(text, Naming(findings=True))
    found = classes_among((row.label for row in rows), findings=True)
    assert sorted(map(str.title, found)) == list(FINDINGS.classes)


@pytest.mark.parametrize("listed", [CLASSES.classes, ()])
@pytest.mark.parametrize("text", LAYOUTS)
def test_classes_refuse_each_layout_and_name_the_way(text, listed):
    def read():
        rows = rows_in(text, Naming(classes=listed))
        labels_in(rows, Naming(classes=listed or classes_among(row.label for row in rows)))

    with pytest.raises((BadRow, InputError), match=r"--findings.*dataset\.findings=true"):
        read()


def test_a_list_is_never_a_class_but_a_name_with_a_comma_is():
    cells = ["A|B", "A", "C;D", "A, E", "E", "Carcinoma, NOS", "Adenoma, NOS"]
    assert classes_among(cells) == ("A", "Adenoma, NOS", "Carcinoma, NOS", "E")
    assert classes_among(["Mass, left|Edema", "Edema"], findings=True) == ("Edema", "Mass, left")


def test_findings_below_each_other_in_one_cell():
    text = JOINED.replace("Edema|Pleural Effusion", '"Edema\nPleural Effusion"')
    assert labels_in(rows_in(text)) == EXPECTED


def test_a_workbook_with_a_column_each():
    book = openpyxl.Workbook()
    for row in (["image", *FINDINGS.classes], [1, True, -1, 1.0], [2, 0, None, False]):
        book.active.append(row)
    book.save("sheet.xlsx")
    found = labels_in(sheet.read(Path("sheet.xlsx"), {}, FINDINGS))
    assert found == {"1": "Edema|Pleural Effusion|?Mass", "2": "none"}


CHEXPERT = """Path,Sex,Age,Frontal/Lateral,No Finding,Edema,Pleural Effusion,Support Devices
1,Female,68,Frontal,1.0,,0.0,1.0
2,Male,87,Frontal,,-1.0,1.0,
3,Male,41,Lateral,,,,1.0
"""


def test_chexpert_leaves_unknown_what_has_no_column():
    rows = rows_in(CHEXPERT)
    assert labels_in(rows) == {"1": "?Mass", "2": "Pleural Effusion|?Edema|?Mass", "3": ""}
    assert "nothing of Mass" in rows[0].note
    assert "not read: Support Devices" in rows[0].note
    assert labels_in(rows_in(CHEXPERT, skip=True))["3"] == "?Mass"
    every = Naming(classes=("Edema", "Pleural Effusion", "Support Devices"), findings=True)
    assert labels_in(rows_in(CHEXPERT, every), every)["1"] == "Support Devices"


def test_an_empty_column_among_full_ones_has_not_been_done():
    header = "image,Edema,Mass,Pleural Effusion\n"
    assert labels_in(rows_in(header + "1,1,,0\n2,0,,0")) == {"1": "Edema|?Mass", "2": "?Mass"}
    assert labels_in(rows_in(header + "1,1,,\n2,0,,0")) == {"1": "Edema", "2": "none"}


def test_vindr_has_a_row_for_each_box_of_each_reader():
    rows = rows_in(
        "image_id,class_name,class_id,rad_id,x_min\n1,Mass,8,R1,5\n1,Edema,2,R2,7\n"
        "1,Mass,8,R2,1\n1,Mass,8,R1,9\n1,No finding,14,R3,\n"
    )
    read = {row.who: FINDINGS.label_in(row.label) for row in rows}
    assert read == {"R1": "Mass", "R2": "Edema|Mass", "R3": "none"}
    assert by_majority(list(read.values()), FINDINGS.classes, True) == "Mass"
    assert by_majority(["Mass", "none"], FINDINGS.classes, True) == "?Mass"
    assert by_majority(["Mass", "Edema"], FINDINGS.classes, False) is None


@pytest.mark.parametrize("heading", ["present", "label", "value"])
def test_a_row_for_each_finding_may_say_that_it_is_absent(heading):
    text = f"image,finding,{heading}\n1,Edema,1\n1,Mass,0\n2,Edema,0\n2,Mass,-1\n3,Mass,no\n"
    assert labels_in(rows_in(text)) == {"1": "Edema", "2": "?Mass", "3": "none"}


def test_odir_has_a_column_for_each_eye():
    naming = Naming(classes=("D", "G", "C"), findings=True)
    rows = rows_in(
        "ID,Patient Age,Left-Fundus,Right-Fundus,Left-Diagnostic Keywords,N,D,G,C\n"
        "0,69,0_left.jpg,0_right.jpg,cataract,0,1,0,1\n1,57,,1_right.jpg,,1,0,0,0\n",
        naming,
    )
    assert [(row.image, row.case, row.part, naming.label_in(row.label)) for row in rows] == [
        ("0_left.jpg", "0_left.jpg", "left", "C|D"),
        ("0_right.jpg", "0_left.jpg", "right", "C|D"),
        ("1_right.jpg", "1_right.jpg", "right", "none"),
    ]


def test_eyes_with_a_label_each_are_no_case():
    rows = rows_in("left_image,right_image,right_label,left_label\n1,2,Mass,Edema\n", CLASSES)
    assert [(row.image, row.label, row.case) for row in rows] == [
        ("1", "Edema", ""),
        ("2", "Mass", ""),
    ]


def test_a_mask_is_no_view_and_another_column_of_files_is_named():
    (row,) = rows_in("image,mask,label\n1.png,m.png,Mass\n")
    assert (row.case, row.note) == ("", "")
    text = "image,lateral,label\n1.png,2.png,Mass\n"
    assert "--image-column 'image,lateral'" in rows_in(text)[0].note
    assert [row.part for row in rows_in(text, image="image,lateral")] == ["image", "lateral"]


def test_other_findings_are_left_out_only_when_asked():
    text = "ImageID,Labels\n1,\"['Mass', 'kyphosis']\"\n2,['kyphosis']\n3,['normal']\n"
    with pytest.raises(BadRow, match="'kyphosis' is no finding"):
        labels_in(rows_in(text))
    rows = rows_in(text, skip=True)
    assert labels_in(rows) == {"1": "Mass", "2": "none", "3": "none"}
    assert "kyphosis (2)" in rows[0].note


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JOINED + "5,Edema|Mas", "'Mas' is no finding. Did you mean Mass?"),
        (JOINED + "5,|", "names no finding"),
        (JOINED + "5,NA", "'NA' is no finding"),
        (JOINED + "5,Edema,Mass", "more cells than the header"),
        (ROWS + "2,Mass", "both no finding and Mass"),
        (ROWS + "3,Edema,Mass", "more cells than the header"),
        (COLUMNS + "5,2,0,0", "the column Edema has '2'"),
        ("image,Normal,Mass,Edema\n1,1,1,0", "a 1 under both Normal and Mass"),
        ("image,image2,label,label2\n1,2,Mass,Edema", "could each label one image"),
    ],
)
def test_what_could_mislabel_is_refused(text, message):
    with pytest.raises((BadRow, InputError), match=message):
        labels_in(rows_in(text))


@pytest.mark.parametrize(
    ("cell", "label"),
    [("mass?|edema", "Edema|?Mass"), ("?Mass|Mass", "Mass"), ("Cannot tell", None)],
)
def test_a_finding_can_be_cannot_tell(cell, label):
    assert FINDINGS.label_in(cell) == label


@pytest.mark.parametrize("name", ["No Finding", "normal", "a|b", "?a"])
def test_a_name_that_a_label_could_not_hold_is_no_finding(name):
    with pytest.raises(ValueError, match="findings: "):
        Naming(classes=("x", name), findings=True)
