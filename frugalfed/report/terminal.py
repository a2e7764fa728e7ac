"""What a person sees of a run: progress, read from its folder as it grows, and the result."""

import json
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from frugalfed.report import figures
from frugalfed.results.evaluation import score_text
from frugalfed.results.run_folder import RunFolder
from frugalfed.results.tail import Tail

REFRESH_SECONDS = 0.25
LINE_SECONDS = 30  # between progress lines, where there is no terminal to redraw


def console(stderr: bool = False) -> Console:
    """Prints users' text as it is, and never breaks a path across lines."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Follower:
    def __init__(self, folder: RunFolder, rounds: int) -> None:
        self._rounds, self._cycles = rounds, folder.settings.cycles
        self._log, self._metrics = Tail(folder.log_file), Tail(folder.metrics_file)
        self._log.lines()
        self._seconds: dict[int, float] = {}
        self._console = console(stderr=True)
        self._live = self._console.is_terminal or self._console.is_jupyter
        self.progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[left]}"),
            console=self._console,
            transient=True,
            disable=not self._live,
        )
        self._task = self.progress.add_task("Starting", total=rounds * self._cycles, left="")
        self._printed_at = time.monotonic()
        for line in self._new_rounds():
            self._advance(line)

    def _new_rounds(self) -> Iterator[dict[str, Any]]:
        for text in self._metrics.lines():
            with suppress(json.JSONDecodeError):  # a restart has rewritten the file's end
                yield json.loads(text)

    def update(self) -> None:
        for note in self._log.lines():
            self._console.print(note)
        for line in self._new_rounds():
            place, left = self._advance(line)
            if "accuracy" in line:
                score = score_text(line["accuracy"], line.get("auc")) or "no score"
                self._console.print(f"{place}: {score} with {line['labels']} labels")
            elif not self._live and time.monotonic() - self._printed_at > LINE_SECONDS:
                self._console.print(f"{place}, {left}")
                self._printed_at = time.monotonic()

    def _advance(self, line: dict[str, Any]) -> tuple[str, str]:
        self._seconds[line["round"]] = line["seconds"]
        place = f"Cycle {line['cycle']}/{self._cycles}, round {line['round']}/{self._rounds}"
        place += f", {line['sites']} site(s)"
        place += f" without {', '.join(line['left_out'])}" if "left_out" in line else ""
        seconds = seconds_left(
            self._seconds, line["round"], self._rounds, self._cycles - line["cycle"]
        )
        left = f"{timedelta(seconds=round(seconds))} left"
        left = f"loss {line['loss']:.3f}, {left}" if "loss" in line else left
        done = (line["cycle"] - 1) * self._rounds + line["round"]
        self.progress.update(self._task, completed=done, description=place, left=left)
        return place, left


def seconds_left(seen: dict[int, float], round_: int, rounds: int, later_cycles: int) -> float:
    """A round should take what it took in the last cycle, or else what the latest rounds took."""
    latest = sorted(seen[each] for each in range(max(1, round_ - 4), round_ + 1) if each in seen)
    guesses = [seen.get(each, latest[(len(latest) - 1) // 2]) for each in range(1, rounds + 1)]
    return sum(guesses[round_:]) + later_cycles * sum(guesses)


@contextmanager
def following(folder: RunFolder, rounds: int) -> Iterator[None]:
    """Show progress while the block runs, whichever process writes the folder."""
    follower, ended = _Follower(folder, rounds), threading.Event()

    def follow() -> None:
        while not ended.wait(REFRESH_SECONDS):
            follower.update()

    thread = threading.Thread(target=follow, daemon=True)
    with follower.progress:
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            follower.update()


def show_result(folder: RunFolder) -> None:
    from frugalfed.report import view  # slow to import, so a run does not wait for it

    summary = folder.summary()
    last = summary.cycles[-1].given()
    if summary.form.findings and last.is_scored:
        show_rows(view.of_cycle(last).class_rows())
    if len(last.per_site) + len(last.withheld_by) > 1:
        show_rows(view.site_rows(last))
    if rows := figures.compared_with_alone(last):
        show_rows(rows)
        console().print(figures.ALONE)
    show_rows(
        [
            *view.cycle_rows(last),
            ["Labels", f"{summary.labels}{figures.weak_labels(last)}"],
            ["Training time", str(timedelta(seconds=round(summary.seconds)))],
            ["Run folder", str(folder.path)],
            ["Model", str(folder.model_file)],
            ["Report", str(folder.report_file)],
        ]
    )


def show_rows(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    console().print("\n" + "\n".join(lines))
