"""The one way out for a value that rests on patients: clipped, paid for, and noised."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from frugalfed.client.gate.policy import Policy
from frugalfed.client.private import spending
from frugalfed.client.private.clipping import Contributions, clipped_sum
from frugalfed.client.private.ledger import BEHIND, Account, Ledger, account_key, logged_runs
from frugalfed.client.private.noise import Reals, noised
from frugalfed.client.private.spending import Identities, Spending
from frugalfed.core.errors import Refusal
from frugalfed.protocol.messages import RunSpec


@dataclass(frozen=True)
class Sum:
    """A sum over patients that is wanted, and what it may cost them."""

    who: Identities
    shape: tuple[int, int]
    parts: Iterable[Contributions]  # all rows of a patient are in one part
    allowed: Callable[[Reals], Reals]  # from the share that each has left, to what they may spend

    @classmethod
    def of_counts(cls, who: Identities, counts: Reals, share: float) -> "Sum":
        """Of a row per patient. It comes out multiplied by the root of `share`, which it costs."""
        rows = Contributions(np.ones((who.count, 1)), counts, np.arange(who.count))
        return cls(who, (1, counts.shape[1]), [rows], lambda left: np.full(len(left), share))


class Budget:
    """The budgets of one site's patients in one period of a run.

    The folder `site` outlasts runs, and `state` does not.
    """

    def __init__(
        self, run: RunSpec, period: int, site: Path, state: Path, policy: Callable[[], Policy]
    ) -> None:
        self._run = run
        self._key = account_key(run.id, period)
        self._site = site
        self._file = spending.file_of(state, period)
        self._policy = policy
        self._known_releases: int | None = None  # by the log, and by what has been sent since

    def release(self, wanted: Sum, deviation: float, task: tuple[str, str] | None = None) -> Reals:
        """The sum with fresh noise. Its cost is on disk when this returns.

        A sum that is to leave the site names its `task`, by kind and hash. If that is the last
        task of its kind, the same values come back, at no cost.
        """
        with spending.lock(self._file.parent):
            account, record = self._opened()
            if task is not None and (last := record.replies.get(task[0])) and last[0] == task[1]:
                return last[1]
            left = np.maximum(1 - account.spent_before - record.of(wanted.who), 0)
            allowed = np.clip(wanted.allowed(left), 0, left)
            total = np.zeros(wanted.shape)
            costs = np.zeros(len(left))
            for rows in wanted.parts:
                part, cost = clipped_sum(rows, np.where(costs > 0, 0, allowed))
                total += part
                costs += cost
            total = noised(total, deviation)
            record.charge(wanted.who, costs)
            if task is not None:
                record.replies[task[0]] = task[1], total
                record.releases += 1
            record.write(self._file)
            self._known_releases = record.releases
        return total

    def _opened(self) -> tuple[Account, Spending]:
        with Ledger.changing(self._site) as ledger:
            if self._known_releases is None:
                if ledger.is_behind(self._site):
                    raise Refusal(BEHIND)
                own = logged_runs(self._site).get(self._key)
                self._known_releases = len(own.releases) if own else 0
            ledger.charge(self._run, self._policy())
            account = ledger.runs[self._key]
            if account.cycles is None:
                raise Refusal(spending.LOST)
            if not account.has_spending and not self._file.exists():
                Spending().write(self._file)
            account.has_spending = True
        record = Spending.read(self._file)
        if record.releases < self._known_releases:
            raise Refusal(spending.LOST)
        return account, record
