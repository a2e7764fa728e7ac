"""The published data sets, on small files in their layouts."""

import shutil
import urllib.error
from pathlib import Path

import numpy as np
import published_files as files
import pytest
from torchvision.datasets import utils

import frugalfed
from frugalfed import InputError
from frugalfed.core.registry import DATASETS
from frugalfed.data.datasets.isic2018 import STEM
from frugalfed.data.datasets.medmnist import published_sets


def load(name, *overrides):
    settings = frugalfed.configure(f"dataset={name}", *overrides).dataset
    return DATASETS.find(settings.name)(settings)


@pytest.fixture(autouse=True)
def served(monkeypatch):
    """Stands in for the network: downloads come from this folder."""
    folder = Path("served")
    folder.mkdir()

    def fetch(url, path):
        source = folder / url.partition("?")[0].rpartition("/")[2]
        if not source.exists():
            raise urllib.error.URLError("offline")
        shutil.copy(source, path)

    monkeypatch.setattr(utils, "_get_redirect_url", lambda url, **_: url)
    monkeypatch.setattr(utils, "_urlretrieve", fetch)
    return folder


@pytest.mark.parametrize(
    ("name", "classes", "first"),
    [
        ("cifar10", 10, "c0"),
        ("cifar100", 100, "c0"),
        ("svhn", 10, "0"),
        ("pathmnist", 9, "adipose"),
        ("dermamnist", 7, "actinic"),
    ],
)
def test_pixels_and_labels_keep_their_places(name, classes, first, monkeypatch):
    files.write(name, Path("data"), monkeypatch)
    data = load(name, "dataset.path=data")
    assert (len(data.classes), data.classes[0].split()[0]) == (classes, first)
    for split in (data.train, data.test):
        assert split.images[7, :, 0, 5].tolist() == [7, 77, 147]
        assert split.labels.tolist() == [at % classes for at in range(files.COUNT)]


@pytest.mark.parametrize("name", ["cifar10", "cifar100", "svhn", "pathmnist", "isic2018"])
def test_offline_it_says_what_to_fetch_and_where_to_put_it(name, tmp_path):
    with pytest.raises(
        InputError, match=f"downloaded. Fetch http.* in {tmp_path}/cache/frugalfed/"
    ):
        load(name)
    with pytest.raises(InputError, match=f"missing or damaged. Fetch http.* in {tmp_path}/mine"):
        load(name, "dataset.path=mine")


def test_a_pickle_with_another_checksum_is_never_opened(monkeypatch):
    files.write("cifar10", Path("data"), monkeypatch)
    Path("data/cifar-10-batches-py/test_batch").write_bytes(b"no pickle")
    with pytest.raises(InputError, match="missing or damaged"):
        load("cifar10", "dataset.path=data/cifar-10-batches-py")


def test_a_download_is_checked_and_kept(served, monkeypatch):
    files.medmnist(served / "dermamnist.npz", 7)
    with pytest.raises(InputError, match="could not be downloaded"):
        load("dermamnist")
    checksum = utils.calculate_md5(served / "dermamnist.npz")
    monkeypatch.setitem(published_sets()["dermamnist"]["files"], "dermamnist", checksum)
    load("dermamnist")
    shutil.rmtree(served)
    assert len(load("dermamnist").train) == files.COUNT


def test_any_other_medmnist_file_but_3d_and_multi_label_ones():
    files.medmnist("own.npz", 3, images=files.pictures(28)[..., 0])
    assert load("medmnist", "dataset.path=own.npz").classes == ("0", "1", "2")
    for wrong in ({"labels": np.zeros((60, 14), int)}, {"images": np.zeros((60, 8, 8, 8), "u1")}):
        files.medmnist("own.npz", 3, **wrong)
        with pytest.raises(InputError, match="3D, or has several labels"):
            load("medmnist", "dataset.path=own.npz")
    Path("own.npz").write_bytes(Path("own.npz").read_bytes()[:500])
    with pytest.raises(InputError, match="is damaged"):
        load("medmnist", "dataset.path=own.npz")


def test_no_lesion_is_on_both_sides_in_either_layout(served, monkeypatch):
    for name in ("isic2018", "ham10000"):
        files.write(name, Path(name), monkeypatch)
    for part in ("Input", "GroundTruth"):
        shutil.make_archive(served / f"{STEM}{part}", "zip", "isic2018", f"{STEM}{part}")
    shutil.copy(f"isic2018/{STEM}LesionGroupings.csv", served)
    isic, ham = load("isic2018", "dataset.size=8"), load("ham10000", "dataset.path=ham10000")
    seen = [[s.images[:, 0, 0, 0].tolist() for s in (d.train, d.test)] for d in (isic, ham)]
    train, test = seen[0]
    assert seen[0] == seen[1]
    assert (len(train), len(test), set(train) & set(test)) == (48, 12, set())
    assert isic.test.labels.tolist() == [value // 8 % 2 for value in test]


def test_ham10000_as_dataverse_gives_it_with_tabs_and_quotes(monkeypatch):
    files.write("ham10000", Path("data"), monkeypatch)
    expected = load("ham10000", "dataset.path=data", "dataset.size=8")
    sheet = Path("data/HAM10000_metadata")
    lines = ['"' + line.replace(",", '"\t"') + '"' for line in sheet.read_text().splitlines()]
    sheet.rename("data/HAM10000_metadata.tab").write_text("\n".join(lines))
    found = load("ham10000", "dataset.path=data", "dataset.size=8")
    assert found.train.labels.tolist() == expected.train.labels.tolist()
    assert found.test.images.tolist() == expected.test.images.tolist()


def test_a_wrong_row_and_a_missing_image_are_named(monkeypatch):
    files.write("isic2018", Path("data"), monkeypatch)
    next(Path("data").rglob("ISIC_9000005.jpg")).unlink()
    with pytest.raises(InputError, match="lacks 1 images, such as ISIC_9000005"):
        load("isic2018", "dataset.path=data")
    (truth,) = Path("data").rglob("*Truth.csv")
    truth.write_text(truth.read_text().replace("ISIC_9000001,1.0", "ISIC_9000001,0.0"))
    with pytest.raises(InputError, match="row 3: exactly one class"):
        load("isic2018", "dataset.path=data")
    (groups,) = Path("data").rglob("*Groupings.csv")
    groups.write_text(groups.read_text().replace("ISIC_9000000", "other"))
    with pytest.raises(InputError, match=r"Groupings\.csv has no row for 'ISIC_9000000'"):
        load("isic2018", "dataset.path=data")
