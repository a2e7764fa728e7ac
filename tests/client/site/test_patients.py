"""Who a site's patients are, and which of them it holds out."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sites import (
    RUN,
    answer_requests,
    as_released,
    check,
    cli,
    deal_evenly,
    edit_config,
    groups,
    held_out,
    import_text,
    labels,
    make_site,
    problems,
    put,
    put_dicom,
    request,
)

import frugalfed
from frugalfed.client.site import hold_out
from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.patients import how_many_known, why_unknown
from frugalfed.client.site.real_site import RealSite
from frugalfed.data import patients
from frugalfed.protocol.messages import RunSpec

PATIENTS = [f"p{patient}/p{patient}_{photo}.png" for patient in range(20) for photo in range(3)]


def patient(path):
    return path.split("/")[0]


@pytest.mark.parametrize("groups", ["folder", "^(.+?)_", "sheet"])
def test_a_held_out_patients_other_photos_are_held_out_too(groups):
    make_site(PATIENTS, *([] if groups == "sheet" else ["--groups", groups]))
    rows = [
        f"{p},{'a' if p.endswith('0.png') else ''},{patient(p) if groups == 'sheet' else ''}"
        for p in PATIENTS
    ]
    import_text("\n".join(["image,label,patient id", *rows]))
    deal_evenly()
    held = held_out()
    assert len(held) == 12
    assert len(set(map(patient, held))) == 4
    import_text("\n".join(["image,label", *(f"{path},a" for path in PATIENTS)]))
    assert held_out() == held


def test_images_without_a_group_are_named():
    make_site(["p1_x.png", "stray.png"], "--groups", "^(.+?)_")
    assert "stray.png has no group" in problems()


def test_the_hold_out_is_fixed_before_any_label_and_grows_as_images_arrive():
    make_site([f"{index}.png" for index in range(30)])
    deal_evenly()
    before = held_out()
    import_text("\n".join(["image,label", *(f"{index}.png,b" for index in range(20))]))
    for index in range(30, 50):
        put(f"site-images/{index}.png", index=index)
    assert len(before) == 6
    assert held_out() > before
    assert {path for path in held_out() if int(path[:-4]) < 30} == before


def test_a_fifth_of_the_patients_is_held_out_and_the_key_says_which():
    def held(**settings):
        config = SiteConfig(name="site", images="x", classes=("a", "b"), **settings)
        return {n for n in range(5000) if hold_out.deal(f"group {n}", config) == "hold_out"}

    assert len(held()) == pytest.approx(1000, abs=85)  # three standard deviations
    assert len(held() & held(hold_out_key="other")) == pytest.approx(200, abs=42)
    assert held(hold_out=0) == set() < held() < held(hold_out=0.3)


def test_a_patients_side_depends_on_no_other_patient_and_can_be_derived_again():
    make_site(PATIENTS, "--groups", "folder")
    before = held_out()
    assert 0 < len(before) < len(PATIENTS)
    assert all((path in before) == (f"{path[:-5]}0.png" in before) for path in PATIENTS)
    shutil.rmtree("site")
    for number in range(0, 20, 2):
        shutil.rmtree(f"site-images/p{number}")
    make_site([], "--groups", "folder")
    assert held_out() == {path for path in before if int(patient(path)[1:]) % 2}


def test_more_of_the_hold_out_can_be_requested():
    make_site([f"{index}.png" for index in range(30)])
    deal_evenly()
    assert "Requested 4 more" in cli("site", "hold-out", "site", "--request", 4)
    assert "Requested 2 more" in cli("site", "hold-out", "site", "--request", 4)
    assert set(answer_requests("site")) == held_out()
    assert "6 images are held out, and 6 have a label" in cli("site", "hold-out", "site")


def test_a_late_group_takes_a_trained_patient_out_of_the_hold_out():
    make_site([f"a/{index}.png" for index in range(10)])
    deal_evenly()
    first, second = sorted(held_out())
    trained = min(set(labels()) - {first, second})
    import_text(f"image,group\n{first},p1\n{trained},p1")
    assert "of patients who were also trained on" in problems()
    assert held_out() == {second}
    import_text(f"image,group\n{first},p2")
    assert held_out() == {second}  # a run may have trained on it meanwhile


def pacs(count=20):
    for index in range(2 * count):
        put_dicom(f"site-images/PT{index // 2}/SE{index % 2}/IM0", index, f"MRN{index // 2}")


def straddling():
    held = held_out()
    return {
        patient(path) for path in held if not {f"{patient(path)}/SE{n}/IM0" for n in "01"} <= held
    }


@pytest.mark.parametrize("flags", [[], ["--groups", "folder"]])
def test_a_pacs_export_is_held_out_by_patient_id(flags):
    pacs()
    make_site([], *flags)
    assert (len(groups()), straddling()) == (20, set())
    assert held_out()


def test_ids_of_different_issuers_are_different_patients():
    for index, who in enumerate(["7 x", "7 x", "7 y", "8 x", "8", "ANONYMOUS", "ANONYMOUS"]):
        put_dicom(f"site-images/{index}", index, *who.split())
    assert "'ANONYMOUS' is no patient's id" in make_site([])
    assert groups() == [["0", "1"], ["2"], ["3", "4"], ["5"], ["6"]]


def test_a_released_site_whose_hold_out_straddles_patients_is_told_and_mended():
    pacs()
    make_site([], "--no-dicom-patients")
    deal_evenly()
    assert (count := len(straddling())) > 4
    as_released()
    edit_config("dicom_patients: false", "")
    assert f"The hold-out has {count} images" in problems()
    assert "`site hold-out --deal-again` makes a new hold-out" in problems()
    assert straddling() == set()
    assert check()["notes"][0].startswith(f"{count} images left the hold-out")
    assert "Start a new run" in cli("site", "hold-out", "site", "--deal-again")
    assert (straddling(), check()["notes"], "held out" in problems()) == (set(), [], False)


def test_a_picture_in_two_groups_joins_them_unless_it_is_blank():
    for name in ("p1/0.png", "p3/0.bmp"):
        Path("site-images", name).parent.mkdir(parents=True)
        Image.new("L", (8, 8)).save(Path("site-images", name))
    put("site-images/p2/copy.bmp", index=0)
    make_site(["p1/1.png", "p2/2.png"], "--groups", "folder")
    assert groups() == [["p1/0.png", "p1/1.png", "p2/2.png", "p2/copy.bmp"], ["p3/0.bmp"]]


@pytest.mark.parametrize(
    "cell",
    ["NA", "n/a", "N.A.", "#N/A", "Unknown", "-", "?", "nan", "4.10001E+11", "4,1E+11", "1E+15"],
)
def test_placeholders_and_rounded_numbers_are_no_patients(cell):
    make_site(["1.png", "2.png", "3.png", "4.png"])
    import_text("image,patient\n3.png,p1\n4.png,p1")
    shown = import_text("image,label,patient\n" + "".join(f'{n},a,"{cell}"\n' for n in "123"))
    assert f"{cell.upper()!r} is no patient's id" in shown
    assert "2 images (1.png, 2.png) get no patient" in problems()
    assert (groups(), len(labels())) == ([["1.png"], ["2.png"], ["3.png", "4.png"]], 3)


@pytest.mark.parametrize("cell", ["0", "3E12", "Nancy", "NA12878", "anon-17", "1.2.840", "李"])
def test_true_ids_are_not_taken_for_placeholders(cell):
    assert patients.is_id(patients.group_name(cell))


def test_one_group_that_swallows_the_site_is_named():
    for index in range(12):
        put_dicom(f"site-images/{index}", index, "12345")
    assert "One patient (group 12345) has 12 of the 12 images" in make_site([])
    edit_config("dicom_patients: true", "dicom_patients: false")
    assert "One patient" not in problems()


def test_a_patient_column_beats_a_column_of_groups_unless_that_is_chosen():
    make_site(["1.png", "2.png", "3.png"])
    sheet = "image,label,group,patient\n1,a,control,p1\n2,b,control,p2\n3,b,case,p2"
    assert "the column patient is taken as the patient, and not group" in import_text(sheet)
    assert groups() == [["1.png"], ["2.png", "3.png"]]
    assert "is taken as" not in import_text(sheet, "--group-column", "group")
    assert groups() == [["1.png", "2.png"], ["3.png"]]


def test_a_site_knows_its_patients_by_their_ids_or_declares_one_case_each():
    def known(name="site"):
        site = SiteFolder(Path(name))
        assert (why_unknown(site) is None) == (how_many_known(site) == "all")
        return how_many_known(site)

    assert "No patients are known" in make_site(["1.png", "2.png"])
    assert known() == "none"
    import_text("image,patient\n1,p1\n2,NA")
    assert known() == "some"
    import_text("image,patient\n2,p1")
    assert known() == "all"
    assert "No patients" not in make_site(["1.png"], "--one-case-per-patient", name="other")
    assert known("other") == "all"


def test_figures_and_the_first_held_out_labels_rest_on_enough_patients():
    make_site(PATIENTS, "--groups", "folder")
    deal_evenly()
    settings = frugalfed.configure("sites=[site]").for_sites()
    site = RealSite(Path("site"), RunSpec(id=RUN, settings=settings, classes=tuple("abc")))
    assert site.problems() == 0  # it has no label yet, which is no fault
    with SiteFolder(Path("site")).reading() as db:
        path_of = dict(db.execute("SELECT image, path FROM files"))
    for seed in range(5):
        drawn = site.hold_out_draw(4, np.random.default_rng(seed))
        assert len({patient(path_of[image]) for image in drawn}) == 4
    request(PATIENTS[:6], probabilities={"b": 1.0})
    answer_requests("site")
    assert site.corrections(1) is None  # six images, of two patients
    edit_config("min_images: 5", "min_images: 2")
    assert site.corrections(1) == (6, 6)
