"""What every private run has taken of a site's privacy budget. It names no patient."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from frugalfed.client.gate.policy import Policy
from frugalfed.client.private import copies
from frugalfed.client.sent_log import SENT_FILE
from frugalfed.client.site import projects
from frugalfed.core import formats
from frugalfed.core.errors import InputError, Refusal
from frugalfed.core.files import locked_when_free, write_bytes
from frugalfed.protocol.messages import RunSpec
from frugalfed.protocol.privacy import cost_of, epsilon_of, period_number

FILE = "privacy/budget.json"
FORMAT_1_FILE = "secure/privacy.json"
ROUNDING = 1e-9
BEHIND = (
    f"The site's log shows private runs that its record of the budget, {FILE}, lacks, so it serves "
    "no private run. Restore the latest copy, or run `frugalfed site audit --recharge`."
)


def _with_one_budget_per_run(values: dict[str, Any]) -> dict[str, Any]:
    """Format 1 gave each cycle an equal part of a run's budget, and counted shares of that."""
    runs = {}
    for run, account in values["runs"].items():
        cycles = account.pop("spent").values()
        shares = sum(max(each["labelled"], each["unlabelled"]) for each in cycles)
        runs[run] = account | {"spent_before": min(1, shares / account["cycles"])}
    return {"runs": runs}


STEPS: formats.Steps = {2: _with_one_budget_per_run}


class Account(BaseModel):
    """Of one period of a run. A run is charged in full with its first release."""

    epsilon: float
    delta: float
    cycles: int | None  # the period's last; None in an account that was taken from the log
    # The share that every patient may have spent before the run had a record of each one.
    spent_before: float = 0
    has_spending: bool = False  # whether that record has been made


@dataclass
class Logged:
    """What the site's log shows of one private run."""

    epsilon: float
    delta: float
    releases: set[str] = field(default_factory=set)  # hashes, so that one sent twice counts once


def account_key(run: str, period: int) -> str:
    return f"{run}+{period}" if period else run


def logged_runs(site: Path) -> dict[str, Logged]:
    """The private runs to which the site has sent numbers, by the keys of their accounts."""
    found: dict[str, Logged] = {}
    if not (site / SENT_FILE).exists():
        return found
    with (site / SENT_FILE).open("rb") as file:
        for text in file:
            try:
                line = json.loads(text)
            except ValueError:  # cut short by a crash, so its reply never left
                continue
            if line.get("epsilon") and line["arrays"]:
                asked = Logged(line["epsilon"], line.get("delta") or Policy().delta)
                period = period_number(line.get("renewed_after") or (), line.get("cycle", 1))
                logged = found.setdefault(account_key(line["run"], period), asked)
                if "delta" in line:  # a line without it is paid for by `Account.spent_before`
                    logged.releases.add("".join(a["sha256"] for a in line["arrays"].values()))
    return found


class Ledger(BaseModel):
    """One site folder's runs. Those of the folders that share its patients count with them."""

    format: int = formats.newest(STEPS)
    runs: dict[str, Account] = Field(default_factory=dict)
    shared: dict[str, float] = Field(default_factory=dict, exclude=True)  # the cost of each

    @classmethod
    def read(cls, site: Path) -> "Ledger":
        sharing = _sharing(site)
        known = _known(sharing)
        shared = {key: cost for each in sharing for key, cost in known.get(each, {}).items()}
        return cls(runs=_own_accounts(site), shared=shared)

    @classmethod
    @contextmanager
    def changing(cls, site: Path) -> Iterator["Ledger"]:
        """It is on disk when the block has ended, unless that was by an error."""
        site.mkdir(parents=True, exist_ok=True)  # a virtual site has no folder before this
        present = _present(_sharing(site))
        with ExitStack() as locks:
            for folder in present:  # always in one order, so no two runs wait for each other
                locks.enter_context(locked_when_free((folder / FILE).with_name(".lock")))
            ledger = cls.read(site)
            before = ledger.model_copy(deep=True)
            yield ledger
            if ledger != before or (site / FORMAT_1_FILE).exists():
                write_bytes(site / FILE, ledger.model_dump_json(indent=2).encode(), private=True)
                (site / FORMAT_1_FILE).unlink(missing_ok=True)
            if len(present) > 1:
                known = _known(present)
                for folder in present:
                    copies.write(folder, known)

    @classmethod
    def share(cls, site: Path) -> None:
        """Copy what has been spent between folders that have just been tied together."""
        with cls.changing(site):
            pass  # leaving the block writes the copies

    def charge(self, run: RunSpec, policy: Policy) -> None:
        """Open those of the run's accounts that are new. Refuse if the budget is too small."""
        privacy = run.settings.privacy
        assert privacy.epsilon is not None
        for period, last in enumerate([*privacy.renewed_after, run.settings.cycles]):
            asked = Account(epsilon=privacy.epsilon, delta=privacy.delta, cycles=last)
            account = self.runs.setdefault(account_key(run.id, period), asked)
            is_same = (account.epsilon, account.delta) == (asked.epsilon, asked.delta)
            if not is_same or last > (account.cycles or last):
                raise Refusal("The run's privacy or cycles have changed. That takes a new run.")
        if policy.epsilon and self.cost() > cost_of(policy.epsilon, policy.delta) * (1 + ROUNDING):
            fix = "Use `resume --finish`" if privacy.renewed_after else "Lower privacy.epsilon"
            raise Refusal(
                f"Its policy.epsilon allows {policy.epsilon:g} over all runs, and this one would "
                f"bring that to {self.epsilon(policy.delta):.2f}. {fix}."
            )

    @staticmethod
    def is_behind(site: Path) -> bool:
        """Whether a log shows a run that its folder's record lacks, here or at a partner."""
        folders = _present(_sharing(site))
        return any(logged_runs(each).keys() - _own_accounts(each).keys() for each in folders)

    @classmethod
    def recharge(cls, site: Path) -> None:
        """Charge the runs that only a log shows. They cannot go on."""
        for folder in _present(_sharing(site)):
            with cls.changing(folder) as ledger:
                for key, each in logged_runs(folder).items():
                    account = Account(epsilon=each.epsilon, delta=each.delta, cycles=None)
                    ledger.runs.setdefault(key, account)

    def cost(self) -> float:
        return sum((self.shared | _costs(self.runs)).values())

    def epsilon(self, delta: float) -> float:
        return epsilon_of(self.cost(), delta)

    def standing(self, policy: Policy) -> str:
        """For `site audit` and `site approve`."""
        whose = ", with other projects'," if self.shared.keys() - self.runs.keys() else ""
        spent = f"Private runs{whose} have spent epsilon {self.epsilon(policy.delta):.2f}"
        if policy.epsilon is None:
            return f"{spent}, at delta {policy.delta:g}. The policy sets no budget."
        left = max(0, cost_of(policy.epsilon, policy.delta) - self.cost())
        most = int(100 * epsilon_of(left, policy.delta) + 1e-6) / 100  # rounded down
        return f"{spent} of this site's {policy.epsilon:g}, at delta {policy.delta:g}. " + (
            f"One more run may have epsilon {most:g}." if most else "Nothing is left."
        )


def _sharing(site: Path) -> list[Path]:
    """The folder, and its partners: those of its node that may have the same patients."""
    return sorted([site.resolve(), *projects.partners(site)])


def _present(folders: list[Path]) -> list[Path]:
    return [each for each in folders if each.is_dir()]


def _known(folders: list[Path]) -> copies.Costs:
    """All that those folders know to have been spent, by themselves or by others."""
    own = {each: _costs(_own_accounts(each)) for each in folders}
    return copies.merged(*map(copies.read, folders), own)


def _costs(runs: dict[str, Account]) -> dict[str, float]:
    return {key: cost_of(each.epsilon, each.delta) for key, each in runs.items()}


def _own_accounts(site: Path) -> dict[str, Account]:
    """Where a restore has left two records, it has the runs of both."""
    return _accounts(site, FORMAT_1_FILE) | _accounts(site, FILE)


def _accounts(site: Path, name: str) -> dict[str, Account]:
    try:
        values = json.loads((site / name).read_bytes())
        values = formats.migrated(values, values.get("format", 1), STEPS, name)
        return Ledger.model_validate(values).runs
    except FileNotFoundError:
        return {}
    except InputError as error:
        raise Refusal(f"Its {error}") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Refusal(
            f"Its record of the privacy budget, {name}, is damaged. Restore the latest copy, or "
            "delete it and run `frugalfed site audit --recharge`."
        ) from None
