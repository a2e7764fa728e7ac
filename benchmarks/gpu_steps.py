"""The steps of `gpu_check.py`. Each yields its findings, and raises if it fails."""

import importlib.util
import platform
import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import joblib
import numpy as np
import throughput as speeds
import torch
from gpu_check import Check, Found

import frugalfed
from frugalfed.data.datasets.fashion_mnist import FILES, UINT8_MAGIC
from frugalfed.data.frames import FrameArray
from frugalfed.nn import gpu
from frugalfed.nn.device import has_bf16
from frugalfed.nn.encoder import Encoder
from frugalfed.nn.image_set import ImageSet

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path.append(str(TESTS / "support"))

from every_method import DRAW_ON_DEVICE, ON_DEVICES, smallest  # noqa: E402
from kit import network_for, noise, requests, tiny  # noqa: E402

MOST_LOSS_GAP = 0.01  # between the devices, as a share of the CPU's loss


class Failed(Exception):
    pass


def run(name: str, check: Check) -> Iterator[Found]:
    torch.set_num_threads(1)
    with patch("frugalfed.api.write_report", lambda folder: folder.report_file.touch()):
        yield from globals()[name](check)
    unit = 1 if sys.platform == "darwin" else 1024
    yield {"peak_mb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6)}
    if check.device != "cpu":
        yield {"peak_gpu_mb": round(torch.cuda.max_memory_reserved(check.device) / 1e6)}


def sized(check: Check, on_gpu: Any, on_cpu: Any, if_tiny: Any) -> Any:
    return if_tiny if check.tiny else on_cpu if check.device == "cpu" else on_gpu


def machine(check: Check) -> Iterator[Found]:
    if check.device != "cpu":
        unseen = not gpu.count() and (gpu.why_unseen() or "This machine has no NVIDIA driver.")
        if problem := unseen or gpu.why_unusable(0):
            raise Failed(f"There is no GPU to use. {problem} FLAGS=--cpu tries the CPU instead.")
        card = torch.cuda.get_device_properties(0)
        yield {"gpu": card.name, "kernels": f"sm_{card.major}{card.minor}"}
        yield {"gpu_mb": round(card.total_memory / 1e6), "cudnn": torch.backends.cudnn.version()}
    yield {"torch": str(torch.__version__), "system": platform.platform()}
    yield {"cores": joblib.cpu_count(), "cpu": torch.backends.cpu.get_cpu_capability()}
    yield {"bf16": has_bf16(torch.device(check.device))}


def _pairs(check: Check) -> dict[str, tuple[str, str]]:
    return {"+".join(pair): pair for pair in ON_DEVICES[: 1 if check.tiny else None]}


def _each_pair(check: Check, pairs: dict[str, tuple[str, str]], try_it: Any) -> Iterator[Found]:
    """One that fails does not hide the others."""
    failed = []
    for name, pair in pairs.items():
        try:
            found = try_it(name, pair)
        except (frugalfed.FrugalfedError, RuntimeError, TypeError) as error:
            found = {"passed": False, "raised": str(error)}
        failed += [name] * (not found["passed"])
        yield {name: found}
    if failed:
        raise Failed(f"These fail on {check.device}: {', '.join(failed)}.")


def compared(strategy: str, here: Any, there: Any) -> Found:
    """Only the first cycle's losses are judged, since rounding may then change a close pick."""
    losses = [
        (ours["loss"], theirs["loss"])
        for ours, theirs in zip(here.metrics, there.metrics, strict=True)
        if ours["cycle"] == 1 and ours.get("loss")
    ]
    judged = losses[:1] if strategy in DRAW_ON_DEVICE else losses  # the first is the warm-up's
    gaps = [abs(theirs / ours - 1) for ours, theirs in judged]
    picks = [
        {image for each in requests(result).values() for image in each["images"]}
        for result in (here, there)
    ]
    return {
        "passed": all(gap <= MOST_LOSS_GAP for gap in gaps),
        "loss_gap": max(gaps, default=None),
        "accuracy": [here.accuracy, there.accuracy],
        "same_picks": len(picks[0] & picks[1]) / len(picks[0]),
        "model_sha256": there.model_sha256,
    }


def agreement(check: Check) -> Iterator[Found]:
    def on_both(name: str, pair: tuple[str, str]) -> Found:
        runs = (tiny(*smallest(*pair), f"device={each}") for each in ("cpu", check.device))
        return compared(pair[0], *runs)

    yield from _each_pair(check, _pairs(check), on_both)


def rerun(check: Check) -> Iterator[Found]:
    def again(name: str, pair: tuple[str, str]) -> Found:
        found = tiny(*smallest(*pair), f"device={check.device}").model_sha256
        earlier = check.found["agreement"].get(name, {}).get("model_sha256")
        return {"passed": found == earlier, "model_sha256": found}

    seeded = {name: pair for name, pair in _pairs(check).items() if pair[0] != "private"}
    yield from _each_pair(check, seeded, again)


def tests(check: Check) -> Iterator[Found]:
    import pytest

    class Noting:
        def pytest_runtest_logreport(self, report: Any) -> None:
            if report.when == "call" or not report.passed:
                outcomes[report.head_line] = report.outcome

    outcomes: Found = {}
    chosen = ("not cuda" if check.device == "cpu" else "cuda") + " and draws" * check.tiny
    file = TESTS / "client" / "training" / "test_devices.py"
    status = pytest.main([str(file), "-q", "--tb=short", "-k", chosen], [Noting()])
    yield outcomes
    if status or "passed" not in outcomes.values():
        raise Failed(f"Some failed, or none ran. To see why: pytest {file} -k '{chosen}'")


def encoder(check: Check) -> Iterator[Found]:
    """That of `experiment=medical`, with random weights, which take as long as any."""
    small = "model.architecture=test_vit dataset.size=32 scoring_batch=4" * check.tiny
    usual = "model=encoder model.pretrained=false dataset.size=224 dataset.channels=3"
    settings, device = frugalfed.configure(f"{usual} {small}"), torch.device(check.device)
    frozen = Encoder(network_for(settings, device=device, scoring_batch=settings.scoring_batch))
    batch, size = frozen.whole.scoring_batch, settings.dataset.size
    pixels = noise(batch * sized(check, 25, 8, 1), size).repeat(3, axis=1)
    ids, rows = list(map(str, range(len(pixels)))), np.arange(len(pixels))
    for precision in ["float32", "bf16"][: 1 + has_bf16(device)]:
        frozen.features(
            Path("warm"), "name", ids[:batch], FrameArray(pixels), rows[:batch], precision
        )
        started = time.perf_counter()
        features = frozen.features(Path("timed"), "name", ids, FrameArray(pixels), rows, precision)
        yield {f"{precision}_images_per_second": round(len(ids) / (time.perf_counter() - started))}
        if not np.isfinite(features).all():
            raise Failed(f"Some features in {precision} are not finite.")


def memory(check: Check) -> Iterator[Found]:
    """This step's peak is that of scoring a pool with `cnn4`."""
    settings, device = frugalfed.configure("model=cnn4 dataset.size=32"), torch.device(check.device)
    network = network_for(settings, device=device)
    images = ImageSet.on(device, noise(sized(check, 20_000, 2000, 20), 32))
    network.score(images, features=True).probs.cpu()
    yield {"images": len(images), "scoring_batch": network.scoring_batch}


def _noise_as_fashion_mnist(count: int) -> Path:
    images, labels = noise(count, 28)[:, 0], np.arange(count) % 10
    for name, array in zip(FILES, [images, labels] * 2, strict=True):
        header = UINT8_MAGIC + bytes([array.ndim]) + np.array(array.shape, ">u4").tobytes()
        Path(name).write_bytes(header + array.astype(np.uint8).tobytes())
    return Path.cwd()


def throughput(check: Check) -> Iterator[Found]:
    """Images per second. On the CPU each contender has one core."""
    images, seconds = sized(check, (6400, 3), (640, 3), (20, 0))
    more = f"dataset.train_images={images} device={check.device}"
    more += f" dataset.path='{_noise_as_fashion_mnist(images + 100)}'"
    more += " engine.workers=1" * (check.device == "cpu") + " partition.sites=2" * check.tiny
    works = {
        model: f"{speeds.workload(model, sized(check, 3, 2, 1))} {more}"
        for model in list(speeds.MODELS)[: 1 if check.tiny else None]
    }
    rates: dict[str, dict[str, float]] = {model: {} for model in works}
    for model, work in works.items():
        ours, bare = speeds.ours(work), speeds.limit(work, time.time() + seconds, seconds)
        rates[model] |= {"ours": ours, "bare_loop": bare, "share_of_bare_loop": ours / bare}
        if has_bf16(torch.device(check.device)):
            rates[model]["ours_bf16"] = speeds.ours(f"{work} precision=bf16")
        yield rates
    if importlib.util.find_spec("ray") is None:
        raise Failed("Stock Flower needs Ray. Run: pip install -c constraints.txt '.[ray]'")
    for model, work in works.items():
        peer = speeds.peer(work)
        rates[model] |= {"stock_flower": peer, "times_stock_flower": rates[model]["ours"] / peer}
        yield rates
