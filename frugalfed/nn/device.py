"""Choosing a device, and making torch's global state repeatable for the length of a task."""

import ctypes
import os
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from frugalfed.core.errors import Refusal

CPU = torch.device("cpu")
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def pick_device(name: str) -> torch.device:
    if name == "cpu":
        return CPU
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto":
        return torch.device("cuda", 0) if gpus else CPU
    index = torch.device(name).index or 0
    if index >= gpus:
        raise Refusal(
            f"device={name}: PyTorch finds {gpus} CUDA GPUs here. Use device=auto or cpu."
        )
    return torch.device("cuda", index)


def check_support(device: torch.device, bf16: bool, compiled: bool) -> None:
    on_cpu = device.type == "cpu"
    has_bf16 = (
        torch.ops.mkldnn._is_mkldnn_bf16_supported if on_cpu else torch.cuda.is_bf16_supported
    )
    if bf16 and not has_bf16():
        raise Refusal(f"precision=bf16: {device} has no bfloat16 arithmetic. Use float32.")
    if compiled and on_cpu and not shutil.which(os.environ.get("CXX", "c++")):
        raise Refusal("compile=true needs a C++ compiler on a CPU. Install g++, or leave it out.")


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@cache
def reuse_freed_memory() -> None:
    """Stop glibc from returning each batch's activations to the system, only to fault them in."""
    if (libc := _glibc()) is not None:
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)  # the most that it allows
        libc.mallopt(M_TRIM_THRESHOLD, 2**28)


def return_freed_memory() -> None:
    """Small things that last, such as a site's, pin the large freed blocks around them."""
    if (libc := _glibc()) is not None:
        libc.malloc_trim(0)


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed the generators that initialisers and dropout use, and put the caller's back after."""
    generators = [torch.default_generator]
    if device.type == "cuda":
        torch.cuda.init()
        generators.append(torch.cuda.default_generators[device.index])
    before = [generator.get_state() for generator in generators]
    for generator in generators:
        generator.manual_seed(seed)
    try:
        yield
    finally:
        for generator, state in zip(generators, before, strict=True):
            generator.set_state(state)


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """The thread count changes the order of sums, so it is a setting and never the machine's."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
