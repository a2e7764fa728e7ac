"""Work on many files in threads, with a progress bar and bounded memory."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from datetime import timedelta
from typing import TypeVar

from joblib import cpu_count
from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

T = TypeVar("T")
R = TypeVar("R")

CHUNK = 256
MAX_THREADS = 8  # each may hold a whole decoded photo
SECONDS_PER_LINE = 15

log = logging.getLogger(__name__)

# From what a long job does and its total, to a function that takes how many are done so far.
Recorder = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
_recorder: ContextVar[Recorder | None] = ContextVar("recorder", default=None)
_advanced_at = 0.0


def last_advance() -> float:
    """When any progress bar of this process last moved, shown or not, by `time.monotonic`."""
    return _advanced_at


@contextmanager
def recording_long_jobs(recorder: Recorder) -> Iterator[None]:
    before = _recorder.set(recorder)
    try:
        yield
    finally:
        _recorder.reset(before)


@contextmanager
def progress_bar(doing: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes how many more are done. It shows only on a terminal."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    hidden = not (total and console.is_terminal)
    with Progress(*columns, console=console, transient=True, disable=hidden) as bar:
        task = bar.add_task(escape(doing), total=total)

        def advance(count: int) -> None:
            global _advanced_at
            _advanced_at = time.monotonic()
            bar.advance(task, count)

        yield advance


@contextmanager
def long_job(doing: str, total: int) -> Iterator[Callable[[int], None]]:
    """A progress bar or, with no terminal, a line now and then: in the log, if there is one."""
    started = told = time.monotonic()
    done = 0

    def advance(count: int) -> None:
        nonlocal done, told
        show(count)
        done, now = done + count, time.monotonic()
        record(done)
        if now - told >= SECONDS_PER_LINE and done < total:
            told, left = now, timedelta(seconds=round((now - started) * (total - done) / done))
            line = f"{doing}: {done:,} of {total:,}, {left} left"
            if log.hasHandlers():
                log.info(line)
            elif not Console(stderr=True).is_terminal:
                print(line, file=sys.stderr)

    recorder = _recorder.get()
    recording = recorder(doing, total) if recorder else nullcontext(lambda done: None)
    with progress_bar(doing, total) as show, recording as record:
        yield advance


def in_chunks(work: Callable[[T], R], items: Sequence[T], doing: str) -> Iterator[list[R]]:
    """The results in order, a chunk at a time. Decoders release the GIL, so threads suffice."""
    if not items:
        return
    threads = min(MAX_THREADS, cpu_count())
    with ThreadPoolExecutor(threads) as pool, progress_bar(doing, len(items)) as advance:
        for start in range(0, len(items), CHUNK):
            chunk, results = items[start : start + CHUNK], []
            # Several at once, since handing a small image to a thread costs as much as reading it.
            step = max(1, len(chunk) // (8 * threads))
            batches = (chunk[at : at + step] for at in range(0, len(chunk), step))
            for done in pool.map(lambda batch: [work(item) for item in batch], batches):
                results += done
                advance(len(done))
            yield results
