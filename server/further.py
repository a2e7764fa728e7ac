"""More cycles for a run, finished or not."""

from collections.abc import Iterator
from contextlib import contextmanager

from frugalfed.core.errors import FrugalfedError, InputError, WaitingForLabels
from frugalfed.core.settings import NO_QUERY, Settings
from frugalfed.nn.blueprint import SavedModel
from frugalfed.protocol.privacy import with_more_cycles
from frugalfed.results import orders
from frugalfed.results.run_folder import RunFolder


def settings_for(folder: RunFolder, total: int) -> Settings:
    """Those of the run with that many cycles in all. Refuse if it cannot have them."""
    settings = folder.settings
    ended = _ended(folder)
    if ended is None and total == settings.cycles:
        return settings
    present = ended or settings.cycles
    may_have_new_labels = bool(settings.sites) and total <= (ended or 0) + 1
    if settings.query.name == NO_QUERY and not may_have_new_labels:
        raise InputError(
            f"{folder.path} has query=none, so it asks for no labels. At real sites, once it has "
            "finished, it can take one more cycle, on the labels that have come since."
        )
    if total <= present:
        more = max(1, total)
        raise InputError(
            f"--cycles is the total, and {folder.path} has {present} already. For {more} more, "
            f"give --cycles {present + more}."
        )
    if folder.scoring_id is not None:
        raise InputError(f"{folder.path} is being scored again. Resume it to the end of that.")
    if ended is not None and not folder.checkpoint_file.exists():
        raise InputError(
            f"{folder.checkpoint_file} is missing, so the run cannot go on. Restore it, or start "
            "a new run with start_from."
        )
    return with_more_cycles(settings, total, ended)


@contextmanager
def ordered(folder: RunFolder, total: int) -> Iterator[None]:
    """Give the run that total. A finished run stays so if the block fails before a cycle begins."""
    before, summary, ended = folder.settings, folder.summary(), _ended(folder)
    if before.superlink is not None and orders.hand_over_cycles(folder, total):
        folder.read_config()
    else:
        with folder.writing():
            _take(folder, total)
    try:
        yield
    except FrugalfedError as error:
        is_untouched = ended is not None and not folder.fixed_file(ended + 1).exists()
        if is_untouched and not (isinstance(error, WaitingForLabels) or folder.is_running()):
            with folder.writing():
                folder.keep_settings(before)
                folder.update_summary(**dict(summary))
        raise


def take_order(folder: RunFolder) -> None:
    """As the folder's writer, take the total that `ordered` has handed over, if any."""
    if (total := orders.cycles_asked(folder)) is not None:
        if total > folder.settings.cycles:
            _take(folder, total)
        orders.drop_cycles(folder)


def _take(folder: RunFolder, total: int) -> None:
    ended = _ended(folder)
    if (settings := settings_for(folder, total)) == folder.settings and ended is None:
        return
    if ended is not None:
        if not folder.cycle_model(ended).exists():  # format 1 kept only its last model
            SavedModel.read(folder.model_file).keep(folder.cycle_model(ended))
        folder.reopen(ended)
    folder.finish_file.unlink(missing_ok=True)
    folder.begin_attempt()  # masks rest on the settings, and a site never masks one step twice
    folder.keep_settings(settings)
    folder.update_summary(**({} if ended is None else {"status": "stopped"}))
    folder.append_log(f"The run goes on to cycle {total}.")


def _ended(folder: RunFolder) -> int | None:
    """The cycles of a run that has finished."""
    summary = folder.summary()
    return len(summary.cycles) if summary.status == "finished" else None
