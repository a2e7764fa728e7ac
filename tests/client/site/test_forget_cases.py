"""Erasure takes whole cases, and reaches every site folder of a node."""

import shutil
from pathlib import Path

import pytest
from PIL import Image
from pydicom import Dataset, uid
from sites import (
    case_ids,
    check,
    cli,
    edit_config,
    import_text,
    join,
    labels,
    make_site,
    problems,
    put,
    put_dicom,
    put_series,
    traces_of,
)

from frugalfed.client.site import cache, projects
from frugalfed.client.site.folder import SiteFolder

IMAGES = Path("site-images")
SECRETS = ["doe/", "mrn7", r"1\.[23]\.7"]


def forget(*flags, name="site", status=0):
    return cli("site", "forget", name, *flags, status=status)


@pytest.fixture
def series():
    put_series(IMAGES / "doe/ct", 7, patient="MRN7")
    put_series(IMAGES / "roe/ct", 8)
    make_site([])
    import_text("image,label\ndoe/ct/0.dcm,a\nroe/ct/0.dcm,b")
    image = case_ids()["doe/ct/0.dcm"]
    secrets = [*SECRETS, image, cache.thumbnail(SiteFolder(Path("site")), image).tobytes()]
    assert all(traces_of([each]) for each in secrets)
    return secrets


@pytest.mark.parametrize(
    "flags", ["--group MRN7", "--image doe/ct/3.dcm", "--case doe/ct", "--case 1.3.7"]
)
def test_a_series_goes_whole_and_stays_out(series, flags):
    (IMAGES / "doe/ct/6.dcm").rename("away.dcm")
    assert "Erased 1 case (doe/ct) with 5 files and 1 label" in forget(*flags.split())
    assert traces_of(series) == []
    Path("away.dcm").rename(IMAGES / "back.dcm")
    put_series(IMAGES / "later", 7, patient="MRN7", slices=[5])
    put_series(IMAGES / "anonymised", 7, patient="X", SeriesInstanceUID="9.9")
    assert (check()["images"], set(labels().values())) == (5, {"b"})
    assert traces_of(series) == []
    assert "already" in forget(*flags.split())


def test_a_name_that_fits_several_cases_erases_none(series):
    assert "doe/ct" in forget("--case", "ct", status=2)
    assert check()["cases"] == 2


def test_a_patient_takes_their_scouts_and_reports_along(series):
    put_dicom(IMAGES / "doe/scout.dcm", 90, "MRN7", Modality="CT", ImageType=["LOCALIZER"])
    report = Dataset()
    report.SOPClassUID, report.SOPInstanceUID = uid.XRayRadiationDoseSRStorage, "1.9"
    report.Modality = "SR"
    for folder in ("doe", "roe"):
        report.save_as(IMAGES / folder / "dose.dcm", implicit_vr=True, enforce_file_format=True)
    assert len(check()["passed_over"]) == 3
    forget("--group", "MRN7")
    assert "erased" not in check()["passed_over"]["roe/dose.dcm"]
    assert traces_of(series) == []


def test_a_view_takes_its_case_and_what_that_was_before_and_no_other():
    make_site(["doe/1.png", "doe/2.png", "roe/1.png", "roe/2.png"])
    import_text("image,label\ndoe/1.png,a\ndoe/2.png,b\nroe/1.png,c")
    join(dict.fromkeys(case_ids(), ("everybody", "")))
    join({path: (path[:4], "") for path in case_ids()})
    forget("--image", "doe/2.png")
    assert labels() == {"roe/1.png": "c", "roe/2.png": "c"}
    assert traces_of(["doe/"]) == []


def test_a_slice_that_others_have_too_stays_theirs():
    for folder in ("doe", "roe"):
        put(IMAGES / folder / "1.png", index=ord(folder[0]))
        Image.new("L", (8, 8)).save(IMAGES / folder / "2.png")
    make_site([])
    edit_config("cases: null", "cases: folder")
    forget("--case", "doe")
    assert (sorted(case_ids()), traces_of(["doe/"])) == (["roe/1.png", "roe/2.png"], [])
    assert "roe" not in problems()


@pytest.fixture
def node(series):
    """Three projects: `slices` has the same pictures under no id, and `third` another's."""
    put_series("slices-images/doe", 7, patient="anonymous", SeriesInstanceUID="9.9")
    put("slices-images/other.png", "c")
    make_site([], name="slices")
    edit_config("cases: null", "cases: file", name="slices")
    put_series("third-images/doe/ct", 9)
    make_site([], name="third")
    projects.tie([Path("site"), Path("slices")])
    projects.tie([Path("slices"), Path("third")])


@pytest.mark.usefixtures("node")
@pytest.mark.parametrize(
    ("name", "flags"),
    [("site", "--image doe/ct/0.dcm"), ("site", "--group MRN7"), ("third", "--group MRN7")],
)
def test_every_folder_of_a_node_forgets(series, name, flags):
    assert "Erased 5 images" in forget(*flags.split(), name=name)
    assert traces_of(series) == traces_of(series, "slices") == []
    shutil.copytree(IMAGES / "doe", "third-images/copy")
    assert [check(each)["images"] for each in ("site", "slices", "third")] == [5, 1, 5]


@pytest.mark.usefixtures("node")
def test_a_folder_without_its_images_forgets_and_one_that_has_gone_is_named(series):
    IMAGES.rename("unmounted")
    Path("slices").rename("moved")
    assert "slices was served by the same node" in forget("--group", "MRN7", name="third")
    assert traces_of(series) == []
    assert "has no patient" in forget("--group", "MRN70", name="third", status=2)


@pytest.mark.usefixtures("node")
def test_distinct_patients_share_no_privacy_record():
    edit_config("distinct_patients: false", "distinct_patients: true", name="slices")
    assert projects.partners(Path("site")) == [Path("third").resolve()]
    assert projects.partners(Path("slices")) == []
