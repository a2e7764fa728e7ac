"""Which files make one case, and what its parts are called."""

from dataclasses import replace
from pathlib import Path

import pytest
from dicom_files import item, write
from pydicom import uid
from pydicom.dataset import FileMetaDataset
from volume_files import phantom, write_nifti, write_series

from frugalfed.data import images
from frugalfed.data.acquisition import Acquisition, Place
from frugalfed.data.cases import Case, Scanned
from frugalfed.data.grouping import checked_rule, group
from frugalfed.data.image_files import listing
from frugalfed.data.unlabelled import find_cases

CT = phantom(8)


def picture(path, case="", part="", **about):
    return Scanned(path, path, Acquisition(**about), case, part)


def slices(heights, folder="ct", series="1", case="", **about):
    about = {"modality": "CT", "series": series} | about
    places = [Place((0, 0, height), (0, 0, 1)) for height in heights]
    return [picture(f"{folder}/{at}", case, place=each, **about) for at, each in enumerate(places)]


def named(grouping):
    return {case.name: [part.name for part in case.parts] for case in grouping.cases}


def test_a_series_is_one_case_in_order_of_position_without_what_comes_with_it():
    paths = write_series("x/ct", CT)
    write_series("x/scout", CT[:2], series="1.4", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    write_series("x/dose", CT[:1], series="1.5", SeriesDescription="Dose Report")
    write(CT[0], "x/seg.dcm", Modality="SEG")
    report = item(SOPClassUID=uid.XRayRadiationDoseSRStorage, SOPInstanceUID="1.6")
    report.file_meta = FileMetaDataset()
    report.save_as("x/sr.dcm", implicit_vr=True, enforce_file_format=True)
    found = find_cases(Path("x"))
    (case,) = found.cases
    assert (case.name, case.problems, found.unreadable) == ("ct", (), [])
    assert [Path("x", path) for path in case.files] == paths
    said = ("seg.dcm is passed", "sr.dcm is passed", "it is a dose report", "it is a scout")
    assert all(words in note for words, note in zip(said, found.notes, strict=True))
    assert len(find_cases(Path("x"), rule="file").cases) == 8 + 2 + 1


def test_what_a_site_stores_comes_back_the_same():
    about = images.examine(write_series("ct", CT)[3]).acquisition
    assert Acquisition.from_json(about.to_json()) == about
    assert Acquisition().to_json() == "{}"
    (case,) = find_cases(Path()).cases
    assert Case.from_json(case.to_json()) == case


@pytest.mark.parametrize(
    ("heights", "problem"),
    [
        ([0, 1, 2, 4, 5, 6], "a slice seems to be missing after ct/2"),
        ([0, 2, 3, 4], "a slice seems to be missing after ct/0"),
        ([0, 1, 1, 2, 3], "two series are mixed"),
        ([0, 1, 2, 3, 5, 7, 9], None),  # thicker slices above the skull's base
    ],
)
def test_what_is_wrong_with_a_series_is_named(heights, problem):
    (case,) = group(slices(heights), None).cases
    assert case.frames == len(heights)
    assert [problem in each for each in case.problems] == [True] * bool(problem)


def test_a_copy_of_a_slice_counts_once_and_a_stray_picture_is_left_out():
    paths = write_series("ct", CT)
    Path("ct/again").write_bytes(paths[2].read_bytes())
    write_series("ct", CT[:1], first=50, ImageOrientationPatient=[1, 0, 0, 0, 0, -1])
    found = find_cases(Path())
    (case,) = found.cases
    assert (case.frames, case.copies, case.problems) == (8, ("ct/again",), ())
    assert found.notes[0].startswith("ct/IM0050 is left out: it differs in size or direction")
    write_series("ct", CT[:3, :9], first=60)
    (case,) = find_cases(Path()).cases
    assert sorted(part.frames for part in case.parts) == [3, 8]
    assert "mixes sizes or directions" in case.problems[0]


def test_a_series_uid_that_an_anonymiser_gave_everyone_joins_no_patients():
    files = slices([0, 1], "a", patient="1") + slices([0, 1], "b", patient="2")
    assert list(named(group(files, None))) == ["a", "b"]


def test_the_pictures_of_other_series_stay_apart_unless_asked():
    files = [picture(name, modality="US", series="1", study="2") for name in ("IM1", "IM2")]
    counts = [len(group(files, rule).cases) for rule in (None, "file", "series", "study", "folder")]
    assert counts == [2, 2, 1, 1, 1]


@pytest.mark.parametrize(
    ("paths", "parts"),
    [
        (["7_left.jpg", "7_Right.JPG"], ["left", "right"]),
        (["left/7.png", "right/7.png"], ["left", "right"]),
        (["p7L.png", "p7R.png"], ["l", "r"]),
        (["left007.png", "right007.png"], ["left", "right"]),
        (["7_t1.nii.gz", "7_t1ce.nii.gz", "7_flair.nii"], ["flair", "t1", "t1ce"]),
        (["205_6c613a14b8_R_CC.dcm", "206_6c613a14b8_L_MLO.dcm"], ["l mlo", "r cc"]),
        (["1_1.png", "1_2.png"], ["1", "2"]),
        ([f"7/slice{at}.png" for at in range(12)], [""]),
        ([f"7/{phase}/{at}.png" for at in range(12) for phase in ("ED", "ES")], ["ed", "es"]),
    ],
)
def test_a_parts_name_is_what_differs(paths, parts):
    assert named(group([picture(path, "x") for path in paths], None)) == {"x": parts}


def test_numbered_pictures_are_in_natural_order():
    paths = [f"7/slice{at}.png" for at in range(12)]
    assert group(map(picture, sorted(paths)), "folder").cases[0].files == paths


def test_the_pictures_of_a_series_are_in_the_order_of_their_numbers():
    paths = [f"{at * 7919 % 13:08x}.dcm" for at in range(6)]
    for at, path in enumerate(paths):
        write(CT[at], path, Modality="OPT", SeriesInstanceUID="1", InstanceNumber=at)
    assert find_cases(Path(), rule="series").cases[0].files == paths


@pytest.mark.parametrize("rule", ["study", r"^(p\d+)_"])
def test_a_file_that_the_rule_says_nothing_of_is_named(rule):
    (note,) = group([picture("x.png"), picture("p1_a.png", study="1")], rule).notes()
    assert note.startswith("x.png: it stands alone")


def test_equal_folder_names_join_no_patients():
    files = [
        replace(each, path=f"{phase}/{n}{n}{each.path[-1]}")
        for n in "12"
        for phase in ("ed", "es")
        for each in slices([0, 1], series=n + phase, patient=n)
    ]
    assert list(named(group(files, None, ["ed", "es"])).values()) == [["ed", "es"]] * 2


def test_a_live_photos_clip_is_no_case():
    for name in ("IMG_1.MOV", "IMG_2.MOV"):
        Path(name).write_bytes(b"\0\0\0\x14ftypqt  ")
    Path("IMG_1.HEIC").touch()
    assert listing(Path()).images == [Path("IMG_1.HEIC"), Path("IMG_2.MOV")]


def test_dicom_names_the_parts_where_the_paths_do_not():
    views = [(side, view) for side in "LR" for view in ("CC", "MLO")]
    for at, (side, view) in enumerate(views * 2):
        tags = {"ImageLaterality": side, "ViewPosition": view, "StudyInstanceUID": f"1.{at // 4}"}
        write(CT[at], f"IM{7 - at}.dcm", Modality="MG", **tags)
    parts = ["l cc", "l mlo", "r cc", "r mlo"]
    assert list(named(find_cases(Path(), rule="study")).values()) == [parts] * 2
    Path("IM0.dcm").unlink()
    lacking, whole = find_cases(Path(), parts=parts).cases
    assert (lacking.problems, whole.problems) == (("it lacks the part r mlo",), ())


def test_a_studys_series_are_its_parts():
    files = slices([0, 1], "s/SE1", "1", study="9", view="T2 tra")
    files += slices([0, 1], "s/SE2", "2", study="9", view="ADC tra")
    assert named(group(files, "study")) == {"s": ["adc", "t2"]}


def test_the_usual_parts_name_a_lone_view_and_join_files_that_no_sheet_names():
    files = [picture(f"{n}_{eye}.jpg", f"p{n}") for n in (1, 2) for eye in ("left", "right")]
    files += [picture("3_right.jpg", "p3"), picture("4_left.jpg", "p4"), picture("4_right.jpg")]
    files += [picture("50_left.jpg"), picture("50_right.jpg")]
    found = group(files, None)
    both = ["left", "right"]
    assert named(found) == {"p1": both, "p2": both, "p3": ["right"], "p4": both, "50": both}
    assert (found.parts, found.notes()) == (("left", "right"), ["p3: it lacks the part left."])
    assert group(files[::-1], None) == found


def test_names_that_few_cases_share_are_no_usual_parts():
    files = [picture(f"{n}/{name}{n}.png") for n in range(3) for name in ("ann", "bob")]
    assert group(files, "folder").parts == ()
    assert len(group([picture("1_left.jpg"), picture("1_right.jpg")], None).cases) == 2


def test_a_sheet_overrules_the_names_and_the_rule():
    files = [picture("a/x.png", "007", "Before"), picture("b/y.png", "7", "after")]
    files += [picture("a/z.png", "N/A"), *slices([0, 1, 2])[:2], slices([0, 1, 2], case="c")[2]]
    found = group(files, r"^(x)")
    assert named(found) == {"007": ["after", "before"], "a/z.png": [""], "c": [""]}
    assert [found.named(cell)[0].frames for cell in ("7.0", "C", "1")] == [2, 3, 3]


def test_a_case_keeps_its_key_when_it_gains_a_file():
    eyes = [picture("1_left.jpg"), picture("1_right.jpg")]
    for files in (eyes, slices([0, 1])):
        keys = {group(some, None, ["left", "right"]).cases[0].key for some in (files[1:], files)}
        assert len(keys) == 1


@pytest.mark.parametrize("rule", ["serie", "(a)(b)", "("])
def test_a_wrong_rule_is_refused(rule):
    with pytest.raises(ValueError, match="give series, study, folder, file, or a pattern"):
        checked_rule(rule)


@pytest.mark.parametrize(
    ("image", "mask"),
    [("7_t1.nii.gz", "7_seg.nii.gz"), ("imagesTr/7_0000.nii.gz", "labelsTr/7.nii.gz")],
)
def test_a_volumes_mask_is_no_part(image, mask):
    write_nifti(mask, CT)
    assert [write_nifti(image, CT)] == listing(Path()).images
