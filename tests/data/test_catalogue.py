"""`dataset.labels=SHEET`, groups and sources."""

import csv
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from kit import noise, summary_of, tiny
from PIL import Image

import frugalfed
from frugalfed import Dataset, InputError
from frugalfed.data.dataset import load_dataset
from frugalfed.simulation.shares import Shares

HEADER = ["image", "label", "group", "source", "split"]


@pytest.fixture
def rows():
    """30 groups of 3 images. Every fifth group is for testing."""
    Path("set/images").mkdir(parents=True)
    for n, image in enumerate(noise(90)):
        Image.fromarray(image[0]).save(f"set/images/{n:03}.png")
    return [
        [f"{n:03}.png", "ab"[g % 2], f"p{g}", "xyz"[g % 3], "train" if g % 5 else "test"]
        for n, g in enumerate(np.arange(90) // 3)
    ]


def write(rows, header=HEADER, **dialect):
    with Path("set/labels.csv").open("w", newline="") as file:
        csv.writer(file, **dialect).writerows([header, *(row[: len(header)] for row in rows)])


def dealt(*overrides, sheet="set/labels.csv"):
    settings = frugalfed.configure(f"dataset.labels={sheet}", "dataset.size=8", *overrides)
    data = load_dataset(settings.dataset, settings.seed)
    return data, Shares.deal(data, settings)


def groups_in(images):
    number = {image.tobytes(): n for n, image in enumerate(noise(90))}
    return np.array([number[image[:1].tobytes()] // 3 for image in images])


@pytest.mark.parametrize("name", ["dirichlet", "dirichlet_equal", "equal", "by_source"])
@pytest.mark.parametrize("columns", [4, 5])
def test_a_group_is_on_one_side_and_at_one_site(rows, name, columns):
    write(rows, HEADER[:columns])
    data, shares = dealt(f"partition={name} partition.sites=3")
    train, test = groups_in(data.train.images), groups_in(data.test.images)
    assert (len(train), len(test)) == (72, 18)
    assert not set(train) & set(test)
    assert columns == 4 or set(test) == set(range(0, 30, 5))
    assert data.train.labels.tolist() == (train % 2).tolist()
    assert len(set(zip(train, shares.site_of, strict=True))) == 24
    assert np.bincount(shares.site_of).min() >= 10


def test_validation_images_are_whole_groups(rows):
    write(rows)
    data, _ = dealt("dataset.validation_images=10 partition.sites=2")
    train, held = groups_in(data.train.images), groups_in(data.test.images)
    assert (len(train), len(held)) == (60, 12)
    assert not set(held) & {*train, *range(0, 30, 5)}


def test_a_run_may_spread_groups(rows):
    write(rows)
    assert dealt("dataset.keep_groups=false partition.sites=2")[0].train.groups is None


def test_arrays_take_groups():
    data = Dataset.from_arrays(noise(90), np.arange(90) // 3 % 2, groups=np.arange(90) // 3)
    assert not set(groups_in(data.train.images)) & set(groups_in(data.test.images))


def test_each_source_is_a_site_and_a_group_goes_to_its_commonest(rows, caplog):
    rows[3][3], rows[6][3] = "x", ""
    write(rows)
    data, shares = dealt("partition=by_source")
    assert shares.site_of.tolist() == (groups_in(data.train.images) % 3).tolist()
    assert "spans sources goes to its commonest (1 of the images moved" in caplog.text
    assert "labels.csv, row 5" in caplog.text
    data, shares = dealt("partition=by_source partition.sources=[z]")
    assert ((shares.site_of == 0) == (groups_in(data.train.images) % 3 == 2)).all()
    with pytest.raises(InputError, match="no training image is from w"):
        dealt("partition=by_source partition.sources=[w]")


def test_a_run_by_source_tells_no_site_of_the_sheet(rows):
    write(rows)
    given = "dataset.labels=set/labels.csv", "partition=by_source", "dataset.train_images=null"
    result = tiny(*given, "strategy=fedavg query=random query.budget=5 cycles=1")
    assert summary_of(result.run_dir)["labels"] == 3 * 5
    assert "labels.csv" not in frugalfed.configure(*given).for_sites().model_dump_json()


def test_a_sheet_as_people_save_it_gives_the_same_data(rows, caplog):
    write(rows)
    clean, shares = dealt()
    Path("set/images/copy.png").write_bytes(Path("set/images/004.png").read_bytes())
    for n, image in enumerate(noise(3, seed=1)):
        Image.fromarray(image[0]).save(f"set/images/new{n}.png")
    rows[4] = ["4", " B ", "P1", "Y", "Training"]
    rows[5][4] = ""
    rows += [["copy.png", "b", "", "", ""], ["new0", "", "", "", ""], ["new1", "a", "", "", "val"]]
    header = ["File name", "Diagnosis", "Patient ID", "Source", "Split"]
    write(rows[::-1], header, delimiter=";")
    book = openpyxl.Workbook()
    for row in [["A title"], header, *rows]:
        book.active.append(row)
    book.save("labels.xlsx")
    for data, own in (dealt(), dealt("dataset.path=set/images", sheet="labels.xlsx")):
        assert data.classes == clean.classes
        np.testing.assert_array_equal(data.train.images, clean.train.images)
        np.testing.assert_array_equal(own.site_of, shares.site_of)
    for left_out in ("no label", "split is val", "does not name"):
        assert f"{left_out} are left out (1," in caplog.text


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["absent.png", "a", "", "x", "train"], "'absent.png' matches no image"),
        (["003.png", "a", "", "x", "train"], "differently from row 5"),
        (["new.png", "a", "", "x", "tarin"], "'tarin' is no split"),
        (["new.png", "a", "", "x", ""], "it has no split"),
        (["new.png", "c", "", "x", "test"], "class c has no training image"),
        (["new.png", "a", "", "", "train"], "it has no source"),
    ],
)
def test_a_bad_row_is_named(rows, row, message):
    Image.fromarray(noise(1, seed=1)[0, 0]).save("set/images/new.png")
    write([*rows, row])
    with pytest.raises(InputError, match=f"(?s)(?=.*labels.csv, row 92)(?=.*{message})"):
        dealt("partition=by_source")


def test_test_images_of_a_patient_who_is_trained_on_are_left_out(rows, caplog):
    rows[0][4] = "train"
    write(rows)
    data, _ = dealt("partition.sites=2")
    assert (len(data.train), set(groups_in(data.test.images))) == (73, set(range(5, 30, 5)))
    assert "picture or patient is trained on are left out (2," in caplog.text


def test_by_source_says_what_it_needs(rows):
    write(rows, HEADER[:3])
    for overrides in ("", "dataset.labels=set/labels.csv"):
        with pytest.raises(InputError, match="column named source"):
            tiny("partition=by_source", overrides)
