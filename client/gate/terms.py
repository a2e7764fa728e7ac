"""The terms of an exact, masked task must be those that follow from the approved run.

A server that chose them could learn of one site from totals: by a range that only that site
breaks, or from several sums of the same values under weights that it knows.
"""

from frugalfed.client.gate.describe import strategy_says
from frugalfed.client.local_run import LocalRun
from frugalfed.core.errors import Refusal
from frugalfed.protocol import bookkeeping, messages
from frugalfed.protocol.census import census_terms
from frugalfed.protocol.fixed_point import MOST_CHANGE
from frugalfed.protocol.sums import Schema, Term
from frugalfed.rounds import familiarity
from frugalfed.strategies.method import Setup, method_of, rounds_per_cycle


def check_terms(run: LocalRun, task: messages.SumTask) -> None:
    """Refuse for what the task says and for the site's sizes, which the server has been told."""
    if isinstance(task, messages.Pin):
        fits = task.terms == census_terms(len(run.spec.classes))
    elif isinstance(task, messages.Train):
        fits = _fits_the_strategy(run, task)
    else:  # the site picks its tallies by name, and none of them has a limit
        fits = all(term.high is None and not term.low for term in task.terms.values())
    if not fits:
        raise Refusal("The task's terms or ranges are not those of the run's strategy.")


def _fits_the_strategy(run: LocalRun, task: messages.Train) -> bool:
    if strategy_says(run.spec, "objectives") is None:  # it has not said what it sends
        return True
    if task.round != (task.step - 1) % rounds_per_cycle(run.settings) + 1:
        return False
    method = method_of(run.settings)(Setup(run.settings, run.network))
    own: Schema = method.terms_with(task.round, task.options) | bookkeeping.TERMS
    own |= familiarity.terms(method, task.round)
    if task.terms.keys() != own.keys():
        return False
    return all(_is_that_term(task.terms[name], term, run, task) for name, term in own.items())


def _is_that_term(asked: Term, own: Term, run: LocalRun, task: messages.Train) -> bool:
    """A change's range is the largest site's, since all must round alike. It must hold this one."""
    if own.change_times is None:
        return asked == own
    data = run.training_data(task.cycle)
    pool = len(data.unlabelled) if task.needs == "images" else 0
    extent = {
        "labelled": len(data.labelled),
        "unlabelled": pool,
        "images": len(data.labelled) + pool,
        "share": 1 / len(run.spec.roster),  # the least that the largest can be
    }[own.change_times]
    most = asked.high or 0
    is_ranged_own = asked == own.model_copy(update={"low": -most, "high": most})
    return is_ranged_own and most > 0 and most >= MOST_CHANGE * extent
