"""A method: it plans each round from totals over the sites, and updates its model from sums."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from pydantic import NonNegativeInt, PositiveInt

from frugalfed.core.arrays import NamedArrays
from frugalfed.core.errors import InputError
from frugalfed.core.registry import STRATEGIES
from frugalfed.core.settings import Params, SiteSettings, validated
from frugalfed.data.cases import Form
from frugalfed.nn.description import Description
from frugalfed.nn.encoder import Encoder
from frugalfed.nn.model import Inherited
from frugalfed.nn.network import Network
from frugalfed.protocol.census import Census
from frugalfed.protocol.messages import Sizes
from frugalfed.protocol.sums import Schema
from frugalfed.protocol.weights import Weights
from frugalfed.targets.decision import Decision

Metrics = dict[str, Any]

MODEL_CHANGE = "how its training changed the model, and how many images it trained on"


class Schedule(Params):
    warmup_rounds: NonNegativeInt = 0
    warmup_epochs: PositiveInt | None = None  # None: 1 with one labelled site, else train.epochs

    def epochs_in_warmup(self, labelled_sites: int, usual: int) -> int:
        return self.warmup_epochs or (1 if labelled_sites == 1 else usual)


@dataclass(frozen=True)
class Setup:
    """What a method knows before any site has answered."""

    settings: SiteSettings
    network: Network  # of a frozen model, its head
    noise: float = 0  # in a private run, the deviation of the noise in a total
    encoder: Encoder | None = None  # of a frozen model
    inherited: Inherited | None = None  # for a method that does not train from given weights


@dataclass(frozen=True)
class Plan:
    """One round's work, the same for every site."""

    objective: str
    options: dict[str, Any]
    terms: Schema  # what each site sends back
    needs: Literal["labels", "images"] = "labels"  # a site that has none sits the round out
    given: NamedArrays = field(default_factory=dict)  # sent with the model, as `LocalRound.given`

    def employs(self, site: Sizes) -> bool:
        return bool(site.labelled or (self.needs == "images" and site.unlabelled))


class Method(ABC):
    """Trains for one cycle; each cycle makes a new one."""

    Options: ClassVar[type[Schedule]] = Schedule
    uses_unlabelled: ClassVar[bool] = False  # for a dry run's estimate
    augments_strongly: ClassVar[bool] = False
    allows_site_fraction: ClassVar[bool] = True
    needs_each_site: ClassVar[bool] = False  # each site's own counts and model, in place of sums
    # For a site's policy, and not inherited: the objectives that its plans name, and the end of
    # the sentence "In each round, this site sends".
    objectives: ClassVar[tuple[str, ...] | None] = None
    sends: ClassVar[str | None] = None
    serves_findings: ClassVar[bool] = False  # labels of the shape [N, C]; likewise not inherited
    uses_weak_labels: ClassVar[bool] = False
    trains_adapter: ClassVar[bool] = False

    def __init__(self, setup: Setup) -> None:
        self.settings = setup.settings
        self.network = setup.network
        self.cycle = 1
        self.classes = self.network.blueprint.classes
        self.options = self.options_from(self.settings)
        self.rounds = self.options.warmup_rounds + self.settings.rounds

    @classmethod
    def options_from(cls, settings: SiteSettings) -> Schedule:
        if cls.augments_strongly and settings.model.frozen:
            raise InputError(
                f"strategy={settings.strategy.name} distorts images, and a frozen model trains on "
                "cached features. Use strategy=frugal, or model.frozen=false."
            )
        if settings.model.options.get("adapter") and not cls.trains_adapter:
            raise InputError(
                f"strategy={settings.strategy.name} does not train model.adapter. Leave that out, "
                "or use experiment=medical_tuned."
            )
        if settings.site_fraction < 1 and not cls.allows_site_fraction:
            raise InputError(
                f"strategy={settings.strategy.name} counts on hearing from every site that it "
                "asks. Leave out site_fraction, or use strategy=fedavg."
            )
        return validated(cls.Options, settings.strategy.options, "strategy")

    def begin(self, cycle: int, carried: NamedArrays) -> None:
        """Take what the last cycle has `carried`. In mid-cycle, `load_state` follows instead."""
        self.cycle = cycle

    @abstractmethod
    def plan(self, round_: int, census: Census) -> Plan:
        """Rounds count from 1."""

    def terms(self, round_: int) -> Schema:
        """Those of that round's plan. A site asks a new method, to check a masked task against.

        Override it if `plan` needs earlier rounds.
        """
        one_of_each = [1] * len(self.classes)
        return self.plan(round_, Census.of((one_of_each, 1))).terms

    def terms_with(self, round_: int, options: dict[str, Any]) -> Schema:
        """As `terms`, for a method whose terms depend on its plan's options."""
        return self.terms(round_)

    @abstractmethod
    def update(self, round_: int, previous: Weights, sums: NamedArrays) -> tuple[Weights, Metrics]:
        """The next global model, from the total of the plan's terms."""

    def description(self, census: Census) -> Description:
        """What the model's file is to say, after the cycle's last update."""
        if not self.network.blueprint.form.findings:
            return Description.of_labels(census.label_counts)
        shares = (census.label_counts + 0.5) / (census.together.labelled + 1)
        return Description(decision=Decision(prevalences=tuple(shares.tolist())))

    def state(self) -> NamedArrays:
        """What `load_state` needs to go on from here."""
        return {}

    def load_state(self, state: NamedArrays) -> None:  # noqa: B027 (most methods have no state)
        """Go on from a checkpoint."""

    def carried(self) -> NamedArrays:
        """What the next cycle's method is to `begin` with. Sites get it with their request."""
        return {}

    def epochs(self, round_: int, census: Census) -> int:
        if round_ > self.options.warmup_rounds:
            return self.settings.train.epochs
        return self.options.epochs_in_warmup(census.labelled_sites, self.settings.train.epochs)

    def lr_scale(self, round_: int) -> float:
        full_rate_rounds = round(self.settings.train.lr_drop_after * self.settings.rounds)
        return 0.1 if round_ > self.options.warmup_rounds + full_rate_rounds else 1.0

    def evaluation_due(self, round_: int) -> bool:
        every, last = self.settings.eval_every, self.settings.eval_last
        return round_ > self.rounds - last or (every is not None and round_ % every == 0)


def method_of(settings: SiteSettings) -> type[Method]:
    method: type[Method] = STRATEGIES.find(settings.strategy.name)
    return method


def check_serves(settings: SiteSettings, form: Form) -> None:
    """Refuse a strategy that knows only one class per case, if the cases have findings."""
    if form.findings and not vars(method_of(settings)).get("serves_findings"):
        raise InputError(
            f"strategy={settings.strategy.name} learns one class per case, and these cases have "
            "findings. Use experiment=medical, or strategy=fedavg."
        )


def rounds_per_cycle(settings: SiteSettings) -> int:
    return method_of(settings).options_from(settings).warmup_rounds + settings.rounds
