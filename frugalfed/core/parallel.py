"""Work on many files in threads, with a progress bar and bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from joblib import cpu_count
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

T = TypeVar("T")
R = TypeVar("R")

CHUNK = 256
MAX_THREADS = 8  # each may hold a whole decoded photo


@contextmanager
def progress_bar(doing: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes how many more are done. It shows only on a terminal."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    hidden = not (total and console.is_terminal)
    with Progress(*columns, console=console, transient=True, disable=hidden) as bar:
        task = bar.add_task(doing, total=total)
        yield lambda count: bar.advance(task, count)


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
