"""What every private run has taken of a site's privacy budget. It names no patient."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from frugalfed.client.gate.policy import Policy
from frugalfed.core.errors import Refusal
from frugalfed.core.files import locked_when_free, write_bytes
from frugalfed.protocol.messages import RunSpec
from frugalfed.protocol.privacy import cost_of, epsilon_of

LEDGER_FILE = "privacy.json"
ROUNDING = 1e-9


class CycleAccount(BaseModel):
    """A patient has a label or has none for a whole cycle, so pays one of the two shares."""

    labelled: float = 0
    unlabelled: float = 0
    pinned: str | None = None  # one hash of all the images, patients and labels that it rests on
    releases: dict[str, str] = Field(default_factory=dict)  # by name, a hash of what was asked


class Account(BaseModel):
    """A run is charged in full with its first release."""

    epsilon: float
    delta: float
    cycles: int
    spent: dict[int, CycleAccount] = Field(default_factory=dict)

    @classmethod
    def of(cls, run: RunSpec) -> "Account":
        privacy = run.settings.privacy
        assert privacy.epsilon is not None
        return cls(epsilon=privacy.epsilon, delta=privacy.delta, cycles=run.settings.cycles)


class Ledger(BaseModel):
    runs: dict[str, Account] = Field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Ledger":
        try:
            return cls.model_validate_json((folder / LEDGER_FILE).read_bytes())
        except FileNotFoundError:
            return cls()
        except ValidationError:
            raise Refusal(
                f"Its record of the privacy budget, {folder.name}/{LEDGER_FILE}, is damaged. "
                "Restore the latest copy."
            ) from None

    @classmethod
    @contextmanager
    def changing(cls, folder: Path) -> Iterator["Ledger"]:
        """It is on disk when the block has ended, unless that was by an error."""
        with locked_when_free(folder / ".privacy.lock"):
            yield (ledger := cls.read(folder))
            write_bytes(folder / LEDGER_FILE, ledger.model_dump_json().encode())

    def charge(self, run: RunSpec, policy: Policy) -> Account:
        """The run's account, opened if it is new. Refuse if the budget does not cover it."""
        asked = Account.of(run)
        account = self.runs.setdefault(run.id, asked)
        if account.model_copy(update={"spent": {}}) != asked:
            raise Refusal("The run's privacy settings have changed. That takes a new run.")
        if policy.epsilon and self.cost() > cost_of(policy.epsilon, policy.delta) * (1 + ROUNDING):
            raise Refusal(
                f"Its policy.epsilon allows {policy.epsilon:g} over all runs, and this one would "
                f"bring that to {self.epsilon(policy.delta):.2f}. Lower privacy.epsilon."
            )
        return account

    def cost(self) -> float:
        return sum(cost_of(each.epsilon, each.delta) for each in self.runs.values())

    def epsilon(self, delta: float) -> float:
        return epsilon_of(self.cost(), delta)

    def standing(self, policy: Policy) -> str:
        """For `site audit` and `site approve`."""
        spent = f"Private runs have spent epsilon {self.epsilon(policy.delta):.2f}"
        if policy.epsilon is None:
            return f"{spent}, at delta {policy.delta:g}. The policy sets no budget."
        left = max(0, cost_of(policy.epsilon, policy.delta) - self.cost())
        most = int(100 * epsilon_of(left, policy.delta) + 1e-6) / 100  # rounded down
        return f"{spent} of this site's {policy.epsilon:g}, at delta {policy.delta:g}. " + (
            f"One more run may have epsilon {most:g}." if most else "Nothing is left."
        )
