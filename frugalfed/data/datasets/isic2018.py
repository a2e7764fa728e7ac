"""ISIC 2018, task 3 (Codella et al., 2019): the images of HAM10000 (Tschandl et al., 2018)."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from frugalfed.core.arrays import Pixels
from frugalfed.core.errors import InputError
from frugalfed.core.files import cache_folder, replacing
from frugalfed.core.parallel import in_chunks
from frugalfed.core.seeds import stream
from frugalfed.core.settings import DatasetSettings
from frugalfed.data import table
from frugalfed.data.dataset import TEST_SHARE, Dataset
from frugalfed.data.datasets.published import folder_for, from_torchvision, unavailable
from frugalfed.data.image_files import image_files
from frugalfed.data.images import content_id, model_input
from frugalfed.data.label_columns import cell_at

CLASSES = ("MEL", "NV", "BCC", "AKIEC", "BKL", "DF", "VASC")
STEM = "ISIC2018_Task3_Training_"
URLS = [
    f"https://isic-archive.s3.amazonaws.com/challenges/2018/{STEM}{end}"
    for end in ("Input.zip", "GroundTruth.zip", "LesionGroupings.csv")
]
Lesions = dict[str, tuple[str, str]]  # image id -> its class and its lesion


def isic2018(settings: DatasetSettings) -> Dataset:
    folder = folder_for(settings)
    if settings.path is None:
        from_torchvision(settings, _download, URLS)
    if (truth := find(folder, f"{STEM}GroundTruth.csv")) is None:
        raise unavailable(settings, URLS)
    lesions = {}
    if groups := find(folder, f"{STEM}LesionGroupings.csv"):
        lesions = {image: lesion for _, (image, lesion) in rows(groups, "image", "lesion_id")}
    found: Lesions = {}
    for line, (image, *marks) in rows(truth, "image", *CLASSES):
        plain = [mark.removesuffix(".0") for mark in marks]
        if sorted(plain) != ["0"] * (len(CLASSES) - 1) + ["1"]:
            raise InputError(f"{truth}, row {line}: exactly one class must be 1. Correct it.")
        if groups and image not in lesions:  # or one lesion could be on both sides of the split
            raise InputError(
                f"{groups} has no row for {image!r}. Use the file as it was published."
            )
        found[image] = CLASSES[plain.index("1")], lesions.get(image) or image
    return split_by_lesion(folder, found, settings)


def find(folder: Path, *names: str) -> Path | None:
    return next((path for name in names for path in sorted(folder.rglob(name))), None)


def rows(path: Path, *columns: str) -> Iterator[tuple[int, list[str]]]:
    for reading in table.csv_readings(path, table.as_text(path, table.read_file(path))):
        header = [cell.strip() for cell in next(reading.lines, (0, []))[1]]
        if len(header) > 1:
            break
    if missing := [each for each in columns if each not in header]:
        raise InputError(f"{path} has no column {missing[0]}. Use the file as it was published.")
    for line, row in reading.lines:
        if any(cells := [cell_at(row, header.index(each)) for each in columns]):
            yield line, cells


def split_by_lesion(folder: Path, found: Lesions, settings: DatasetSettings) -> Dataset:
    """A fifth of each class's lesions is the test set, the same at every seed."""
    ids, files = sorted(found), {path.stem: path for path in image_files(folder)}
    if missing := [each for each in ids if each not in files]:
        raise InputError(
            f"{folder} lacks {len(missing)} images, such as {missing[0]}.jpg. Unpack them there."
        )
    held: set[str] = set()
    for name in CLASSES:
        lesions = sorted({lesion for label, lesion in found.values() if label == name})
        order = stream(0, "test", name).permutation(len(lesions))
        held.update(lesions[at] for at in order[: round(len(lesions) * TEST_SHARE)])
    if not held:
        raise InputError(f"{folder} has too few lesions to test on. Use the whole data set.")
    test = np.array([found[each][1] in held for each in ids])
    images = _decoded([files[each] for each in ids], settings)
    labels = np.array([found[each][0] for each in ids])
    whole = Dataset.from_arrays(
        images[~test],
        labels[~test],
        classes=CLASSES,
        test_images=images[test],
        test_labels=labels[test],
        groups=np.array([found[each][1] for each in ids])[~test],
    )
    lesions_known = any(found[each][1] != each for each in ids)
    return replace(whole, test=replace(whole.test, patients_known=lesions_known))


def _decoded(paths: list[Path], settings: DatasetSettings) -> Pixels:
    """Cached, since every job of a sweep needs them."""
    form = settings.size, settings.channels, settings.decoder
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    key = content_id(repr([*form, stamps]).encode())
    cached = cache_folder() / f"lesions-{key}.npy"
    if not cached.exists():
        chunks = in_chunks(lambda path: model_input(path, *form), paths, "Reading images")
        with replacing(cached) as file:
            np.save(file, np.concatenate([np.stack(chunk) for chunk in chunks]))
    images: Pixels = np.load(cached, mmap_mode="r")
    return images


def _download(folder: Path, _: bool) -> None:
    from torchvision.datasets.utils import download_url, extract_archive

    for url in URLS:
        name = url.rpartition("/")[2]
        if not (done := folder / name.removesuffix(".zip")).exists():
            # Aside, so that a download that is cut short is never taken for a whole one.
            with TemporaryDirectory(dir=cache_folder()) as aside:
                download_url(url, aside)
                if name.endswith(".zip"):
                    extract_archive(Path(aside, name))
                folder.mkdir(exist_ok=True)
                Path(aside, done.name).rename(done)


DATASET = isic2018
