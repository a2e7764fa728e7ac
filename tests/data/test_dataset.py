import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import needs
import numpy as np
import published_files
import pytest
from kit import noise
from PIL import Image

import frugalfed
from frugalfed import Dataset, InputError
from frugalfed.data.dataset import load_dataset
from frugalfed.data.datasets import fashion_mnist


def load(*overrides, seed=0):
    return load_dataset(frugalfed.configure(*overrides).dataset, seed)


def contents(split):
    return {image.tobytes() for image in split.images}


def test_digits_hold_out_the_same_fifth_at_every_seed():
    first, second = load(), load(seed=1)
    assert (len(first.train), len(first.test)) == (1438, 359)
    assert contents(first.test) == contents(second.test)
    assert not contents(first.train) & contents(first.test)


def test_validation_images_come_from_outside_the_draw_and_the_test_set():
    plain = load("dataset.train_images=500")
    tuned = load("dataset.train_images=500 dataset.validation_images=100")
    assert (
        contents(tuned.train)
        == contents(plain.train)
        != contents(load("dataset.train_images=500", seed=1).train)
    )
    assert len(tuned.test) == 100
    assert not contents(tuned.test) & (contents(plain.train) | contents(plain.test))


def test_debians_fashion_mnist():
    needs.require(fashion_mnist.DEBIAN_FOLDER.is_dir(), "the Debian package dataset-fashion-mnist")
    data = load("dataset=fashion_mnist")
    assert data.train.images.shape == (60000, 1, 28, 28)
    assert np.bincount(data.test.labels).tolist() == [1000] * 10
    assert data.train.images.mean() / 255 == pytest.approx(0.2860, abs=1e-4)


def write_idx(folder):
    folder.mkdir(parents=True)
    published_files.idx(folder, noise(10, 28)[:, 0])


def test_idx_files_from_a_path_and_a_damaged_one(tmp_path):
    write_idx(tmp_path / "idx")
    data = load("dataset=fashion_mnist dataset.path=idx")
    assert np.array_equal(data.test.images, noise(10, 28))
    damaged = tmp_path / "idx" / f"{fashion_mnist.FILES[0]}.gz"
    damaged.write_bytes(damaged.read_bytes()[:100])
    with pytest.raises(InputError, match=f"{damaged} is damaged"):
        load("dataset=fashion_mnist dataset.path=idx")


def test_fashion_mnist_is_downloaded_or_the_error_says_what_to_fetch(tmp_path, monkeypatch):
    from torchvision.datasets import FashionMNIST

    serve = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), serve) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(fashion_mnist, "DEBIAN_FOLDER", tmp_path / "absent")
        monkeypatch.setattr(FashionMNIST, "mirrors", [f"http://127.0.0.1:{server.server_port}/m/"])
        monkeypatch.setattr(
            FashionMNIST, "resources", [(f"{n}.gz", None) for n in fashion_mnist.FILES]
        )
        with pytest.raises(InputError, match=r"fetch train-images-idx3-ubyte\.gz"):
            load("dataset=fashion_mnist")
        write_idx(tmp_path / "m")
        assert len(load("dataset=fashion_mnist").train) == 10
        server.shutdown()


@pytest.fixture
def tree(tmp_path):
    for index, image in enumerate(noise(20, 12)):
        folder = tmp_path / "tree" / ("cat", "dog")[index % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[0]).save(folder / f"{index}.PNG")
    return tmp_path / "tree"


def test_a_folder_ignores_copies_and_hidden_files(tree):
    clean = load("dataset=folder dataset.path=tree")
    shutil.copy(tree / "cat/0.PNG", tree / "cat/copy.png")
    shutil.copytree(tree / "cat", tree / ".ipynb_checkpoints")
    (tree / "dog/._1.png").write_bytes(b"junk")
    (tree / "dog/1.PNG").rename(tree / "dog/renamed.png")
    untidy = load("dataset=folder dataset.path=tree")
    assert untidy.classes == ("cat", "dog")
    assert untidy.train.images.shape == (16, 3, 32, 32)
    assert np.array_equal(untidy.train.images, clean.train.images)


def test_a_folder_with_its_own_test_set_scores_no_copy_of_a_training_image(tree, tmp_path):
    shutil.copytree(tree, tmp_path / "split/train")
    shutil.copytree(tree / "dog", tmp_path / "split/test/dog")
    with pytest.raises(InputError, match=r"Every test image.* is a copy"):
        load("dataset=folder dataset.path=split")
    for index in (1, 3, 5):
        (tmp_path / f"split/train/dog/{index}.PNG").unlink()
    data = load("dataset=folder dataset.path=split")
    assert (len(data.train), data.test.labels.tolist()) == (17, [1] * 3)


@pytest.mark.parametrize(
    ("name", "cut", "message"),
    [
        ("dog/x.png", None, "in another class"),
        ("x.png", None, "no class"),
        ("cat/x.png", 60, "cannot be read"),
    ],
)
def test_a_bad_file_in_a_folder_is_named(tree, name, cut, message):
    (tree / name).write_bytes((tree / "cat/0.PNG").read_bytes()[:cut])
    with pytest.raises(InputError, match=f"(?=.*{tree / name}).*{message}"):
        load("dataset=folder dataset.path=tree")


def test_arrays_may_have_channels_last_and_names_for_labels():
    pixels = noise(10).repeat(3, axis=1)
    data = Dataset.from_arrays(
        pixels.transpose(0, 2, 3, 1), ["b", "a"] * 5, test_images=pixels, test_labels=["b"] * 10
    )
    assert data.classes == ("a", "b")
    assert np.array_equal(data.train.images, pixels)
    assert data.test.labels.tolist() == [1] * 10


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (noise(6) / 255, [0, 1] * 3, "uint8"),
        (noise(6), [0, 1], "6 images have 2 labels"),
        (noise(6), [0, 1, 0, 1, 0, 2], r"labels\[5\] is 2"),
        (noise(6).reshape(6, -1), [0, 1] * 3, "shape"),
    ],
)
def test_wrong_arrays_are_explained(images, labels, message):
    with pytest.raises(InputError, match=message):
        Dataset.from_arrays(images, labels, classes=["a", "b"])
