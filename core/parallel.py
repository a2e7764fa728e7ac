"""Work on many files in threads, with a progress bar and bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

T = TypeVar("T")
R = TypeVar("R")

CHUNK = 256
MAX_THREADS = 8  # each may hold a whole decoded photo


def in_chunks(work: Callable[[T], R], items: Sequence[T], doing: str) -> Iterator[list[R]]:
    """The results in order, a chunk at a time. Decoders release the GIL, so threads suffice."""
    if not items:
        return
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with (
        ThreadPoolExecutor(min(MAX_THREADS, cpu_count())) as pool,
        Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar,
    ):
        task = bar.add_task(doing, total=len(items))
        for start in range(0, len(items), CHUNK):
            results = []
            for result in pool.map(work, items[start : start + CHUNK]):
                results.append(result)
                bar.advance(task)
            yield results
