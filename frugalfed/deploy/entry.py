"""What Flower loads in a deployed run's own process."""

from frugalfed.core.collector import collect_rarely

collect_rarely()

from frugalfed.results.run_folder import RunFolder  # noqa: E402
from frugalfed.server.app import server_app  # noqa: E402


def _write_report(folder: RunFolder) -> None:
    from frugalfed.report import one_run  # slow to import, so a run does not wait for it

    one_run.write_report(folder)


app = server_app(_write_report)
