"""How a site's commands grow with its files: python benchmarks/site_scale.py [images|series]

Each command runs in a process of its own, whose processor time and peak memory are printed.
"""

import io
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import Dataset, uid

import frugalfed
from frugalfed.data.dataset import load_dataset

COUNTS = (10_000, 100_000)
SERIES_COUNTS = (20, 200)
SLICES = 300
SLICE_SIDE = 16  # so that reading pixels does not hide what each file costs
LABELS, BUDGET, PHOTOS = 200, 50, 100
SMALL = ("model=cnn3", "dataset.size=16", "dataset.channels=1")
SHORT = ("strategy=fedavg", "cycles=1", "rounds=1", "query=random")
CLASSES = ",".join(map(str, range(10)))


def measure(*arguments: object, status: int = 0) -> tuple[float, float]:
    """Processor seconds and peak gigabytes."""
    command = [sys.executable, "-m", "frugalfed", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, ended, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(ended) == status, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def write_inputs(root: Path) -> None:
    """Fashion-MNIST and its mirror images as PNGs, and textured 12-megapixel JPEGs."""
    data = load_dataset(frugalfed.configure("dataset=fashion_mnist").dataset, 0).train
    images = np.concatenate([data.images[:, 0], data.images[:, 0, :, ::-1]])
    for count in COUNTS:
        for index in range(count):
            path = root / str(count) / f"part{index // 1000}" / f"{index}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(images[index]).save(path, compress_level=1)
    rows = (f"{index}.png,{data.labels[index]}\n" for index in range(LABELS))
    (root / "labels.csv").write_text("image,label\n" + "".join(rows))
    (root / "photos").mkdir()
    texture = np.random.default_rng(0).integers(256, size=(750, 1000, 3), dtype=np.uint8)
    photo = Image.fromarray(texture).resize((4000, 3000))
    for index in range(PHOTOS):
        photo.save(root / "photos" / f"{index}.jpg", comment=str(index))


def write_series(root: Path) -> None:
    """CT series of noise, whose files' names are shuffled."""
    rng = np.random.default_rng(0)
    template = _slice_template()
    pixel_bytes = 2 * SLICE_SIDE**2
    for number in range(max(SERIES_COUNTS)):
        folder = root / f"series{max(SERIES_COUNTS)}" / f"patient{number}"
        folder.mkdir(parents=True)
        of_series = template.replace(b"77777", b"1%04d" % number)
        for at, name in enumerate(rng.permutation(SLICES)):
            header = of_series[:-pixel_bytes].replace(b"88888", b"1%04d" % at)
            pixels = rng.integers(-1000, 1000, SLICE_SIDE**2).astype("<i2")
            (folder / f"{name}.dcm").write_bytes(header + pixels.tobytes())
        for count in SERIES_COUNTS[:-1]:
            if number < count:
                shutil.copytree(folder, root / f"series{count}" / folder.name)


def _slice_template() -> bytes:
    """77777 stands for the series, and 88888 for the slice. Writing each by pydicom is slow."""
    data = Dataset()
    data.SOPClassUID = uid.CTImageStorage
    data.SOPInstanceUID = "1.4.77777.88888"
    data.Modality = "CT"
    data.PatientID = "P77777"
    data.StudyInstanceUID = "1.2.77777"
    data.SeriesInstanceUID = "1.3.77777"
    data.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    data.ImagePositionPatient = ["0", "0", "88888"]
    pixels = np.zeros((SLICE_SIDE, SLICE_SIDE), np.int16)
    data.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
    data.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def in_a_child(write: Callable[[Path], None], root: Path) -> None:
    """A process inherits its parent's peak memory, so the parent does no work."""
    process = multiprocessing.Process(target=write, args=[root])
    process.start()
    process.join()
    assert process.exitcode == 0


def show(results: dict[str, list[tuple[float, float]]]) -> None:
    for name, (few, many) in results.items():
        shown = ", ".join(f"{seconds:.1f} s and {memory:.2f} GB" for seconds, memory in (few, many))
        ratios = f"{many[0] / few[0]:.1f}x the time and {many[1] / few[1]:.2f}x the memory"
        print(f"{name}: {shown}; {ratios} for 10x the files", flush=True)


def images(root: Path) -> None:
    in_a_child(write_inputs, root)
    results = defaultdict(list)
    for count in COUNTS:
        site, sheet = root / f"site{count}", root / "labels.csv"
        init = ("--images", root / str(count), "--classes", CLASSES, "--labels", sheet)
        results["site init"].append(measure("site", "init", site, *init))
        results["site check"].append(measure("site", "check", site))
        run = (f"sites=[{site}]", "strategy=fedavg", "rounds=1", f"run_dir={root}/run{count}")
        results["query"].append(measure("simulate", *run, f"query.budget={BUDGET}", status=3))
    show(results)
    seconds, _ = measure(
        "site", "init", root / "large", "--images", root / "photos", "--classes", "a,b"
    )
    megabytes = (root / "photos/0.jpg").stat().st_size / 1e6
    print(f"12-megapixel JPEGs of {megabytes:.1f} MB: {PHOTOS / seconds:.1f} a processor second")


def series(root: Path) -> None:
    in_a_child(write_series, root)
    encoder = root / "encoder"  # a small one, so that its cost hides nothing either
    measure("simulate", "dataset=digits", *SMALL, *SHORT, f"run_dir={encoder}")
    results = defaultdict(list)
    for count in SERIES_COUNTS:
        site = root / f"site-of-{count}"
        init = ("--images", root / f"series{count}", "--classes", "a,b")
        results["site init"].append(measure("site", "init", site, *init))
        results["site check"].append(measure("site", "check", site))
        frozen = (f"start_from={encoder}", *SMALL, "model.frozen=true", "strategy=ridge")
        run = (f"sites=[{site}]", "query=variance", "query.budget=10", f"run_dir={site}-run")
        results["query"].append(measure("simulate", *frozen, *run, status=3))
    show(results)


if __name__ == "__main__":
    parts = {"images": images, "series": series}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
