"""Keeps a deployed run's report up to date, without holding up the run."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from frugalfed.results.run_folder import RunFolder

WriteReport = Callable[[RunFolder], None]


class Reporter:
    def __init__(self, folder: RunFolder, write: WriteReport) -> None:
        self._folder = folder
        self._write = write
        self._thread = ThreadPoolExecutor(1)
        self._cycles = 0  # in the last report

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure is None:
            self._thread.submit(self._try)
        self._thread.shutdown()

    def refresh(self) -> None:
        """Begin a new report if another cycle has ended. It is cheap otherwise."""
        if not self._folder.cycle_model(self._cycles + 1).exists() and self._cycles:
            return
        if (cycles := len(self._folder.summary().cycles)) > self._cycles:
            self._cycles = cycles
            self._thread.submit(self._try)

    def _try(self) -> None:
        try:
            self._write(self._folder)
        except Exception as error:  # a run is worth more than its report
            self._folder.report_file.unlink(missing_ok=True)
            self._folder.append_log(f"Warning: the report could not be written: {error!r}")
