"""`--dry-run`: what each job would cost on this machine."""

from datetime import timedelta

from frugalfed import config
from frugalfed.cli.sweep import job_names
from frugalfed.cli.tables import Jobs
from frugalfed.report.terminal import console, show_rows
from frugalfed.simulation.estimate import estimate


def dry_run(jobs: Jobs) -> int:
    costs = [estimate(config.compose_job(job)) for job in jobs.overrides]
    rows = [(name, *cost) for name, cost in zip(job_names(jobs.overrides), costs, strict=True)]
    if len(rows) > 1:
        rows.append(("In all", sum(cost[0] for cost in costs), sum(cost[1] for cost in costs)))
    shown = [
        [name, f"{steps:,}", str(timedelta(seconds=round(time)))] for name, steps, time in rows
    ]
    show_rows([["Job", "Steps", "Time"], *shown])
    console().print(
        "This takes every unlabelled image that is drawn as used. "
        "It leaves out queries, scoring, and a frozen model's features."
    )
    return 0
