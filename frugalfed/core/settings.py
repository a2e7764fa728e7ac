"""A run's settings. The defaults live in `conf/`; this module says what is valid."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from frugalfed.core.errors import InputError, choices
from frugalfed.core.windows import checked_window

Share = Annotated[float, Field(ge=0, le=1)]
Epsilon = Annotated[float, Field(ge=0.01, le=50)]
Delta = Annotated[float, Field(ge=1e-12, le=0.01)]
MOST_SIZE = 2048  # of a model's input, in pixels a side
MOST_FRAMES = 256
NO_QUERY = "none"
ALL_SITES = "*"  # in `sites`: every site of the federation, also those that join later


def site_name(index: int) -> str:
    """Of a virtual site."""
    return f"site{index}"


def whole_count(images: float) -> int:
    """A share of some images, rounded down but never to none."""
    # Rounding first keeps 0.29 * 100 from falling to 28.
    return max(1, int(round(images, 6))) if images else 0


class Params(BaseModel):
    """Frozen, validated values with no unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


P = TypeVar("P", bound=BaseModel)


def validated(kind: type[P], values: Mapping[str, Any], prefix: str = "") -> P:
    """Build `kind`, or raise one line per wrong value, named as its override is."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            place = [str(part) for part in problem["loc"]]
            key = ".".join([prefix, *place] if prefix else place)
            reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
            if problem["type"] == "extra_forbidden":
                known = len(place) == 1 and kind.model_fields
                fix = choices(place[0], kind.model_fields) if known else "Remove it."
                lines.append(f"There is no setting {key}. {fix}")
            elif isinstance(problem["input"], Mapping):
                lines.append(f"{key}: {reason}." if key else f"{reason}.")
            else:
                lines.append(f"{key}={problem['input']}: {reason}.")
        raise InputError("\n".join(lines)) from None


class Method(Params):
    """A name to look up among the installed methods; that method checks the other keys."""

    model_config = ConfigDict(extra="allow")

    name: str

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class ModelSettings(Method):
    pretrained: bool | str  # true, or a file or folder; only the server reads it
    frozen: bool
    feature_precision: Literal["auto", "float32", "bf16", "int8"]


class QuerySettings(Method):
    budget: PositiveFloat
    hold_out: Annotated[float, Field(ge=0, le=0.5)]  # of each request at a real site
    random_cycles: NonNegativeInt
    pool: PositiveInt | None  # unlabelled cases that a site takes in with each cycle; None is all

    @field_validator("budget")
    @classmethod
    def _count_or_share(cls, budget: float) -> float:
        if budget >= 1 and not budget.is_integer():
            raise ValueError("give a whole number of labels, or a share below 1")
        return budget

    def labels_for(self, images: int) -> int:
        """How many labels a site of that many images is asked for."""
        return int(self.budget) if self.budget >= 1 else max(1, whole_count(self.budget * images))


class Preprocessing(Params):
    """How an image becomes a model's input. Mean and std are of pixels scaled to 0..1."""

    size: Annotated[int, Field(gt=0, le=MOST_SIZE)]
    channels: Literal[1, 3]
    mean: tuple[float, ...]
    std: tuple[PositiveFloat, ...]
    decoder: Literal[2, 3]  # which rules turn a file into pixels; a stored model keeps its own
    window: Annotated[str, AfterValidator(checked_window)]  # for CT volumes
    frames: Annotated[int, Field(gt=0, le=MOST_FRAMES)]  # the most that a model sees of one part

    @model_validator(mode="after")
    def _one_value_per_channel(self) -> Self:
        if not {len(self.mean), len(self.std)} <= {1, self.channels}:
            raise ValueError("mean and std each need one value, or one per channel")
        return self


class DatasetSettings(Preprocessing):
    name: str
    path: str | None
    file: str | None  # which of a collection's files
    labels: str | None  # a sheet, in place of a folder per class
    groups: str | None  # `folder`, or a pattern that finds the patient in a file's path
    cases: str | None  # series, study, folder, file, or a pattern that finds the case in a path
    findings: bool  # of a data set; real sites say it themselves
    keep_groups: bool
    train_images: PositiveInt | None
    validation_images: NonNegativeInt

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(**{key: getattr(self, key) for key in Preprocessing.model_fields})


class AugmentSettings(Params):
    resize: Annotated[int, Field(gt=0, le=2 * MOST_SIZE)] | None
    padding: Annotated[int, Field(ge=0, le=MOST_SIZE)]
    flip: bool


class PartitionSettings(Params):
    name: Literal["equal", "dirichlet", "dirichlet_equal", "by_source"]
    sites: PositiveInt
    sources: tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...]  # one per site
    alpha: PositiveFloat
    min_images: PositiveInt
    imbalance: Annotated[float, Field(ge=1)]
    labelled_sites: NonNegativeInt
    labelled_share: Share
    covering: bool
    filling: bool

    @model_validator(mode="after")
    def _labelled_sites_exist(self) -> Self:
        if self.labelled_sites > self.sites:
            raise ValueError(f"labelled_sites must be at most sites, which is {self.sites}")
        return self


class TrainSettings(Params):
    epochs: PositiveInt
    batch_size: Annotated[int, Field(ge=2)]
    equal_batches: bool
    lr: PositiveFloat
    unlabelled_lr: PositiveFloat
    lr_drop_after: Share
    momentum: Annotated[float, Field(ge=0, lt=1)]
    keep_momentum: bool
    weight_decay: NonNegativeFloat
    clip_norm: PositiveFloat | None


class EngineSettings(Params):
    name: Literal["local", "ray"]
    workers: PositiveInt | None
    gpus_per_site: NonNegativeFloat
    address: str | None


class PrivacySettings(Params):
    epsilon: Epsilon | None  # None is no differential privacy
    delta: Delta
    # The cycles after which `resume --cycles` gave each patient a new budget. It is no override.
    renewed_after: tuple[PositiveInt, ...] = ()


class SiteSettings(Params):
    """What sites and methods are told of a run."""

    name: Annotated[str, Field(pattern=r"^[\w.+-]+$", coerce_numbers_to_str=True)]
    project: Annotated[str, Field(pattern=r"^[\w.+-]+$", coerce_numbers_to_str=True)] | None
    seed: NonNegativeInt
    cycles: PositiveInt
    rounds: NonNegativeInt
    site_fraction: Annotated[float, Field(gt=0, le=1)]
    eval_every: PositiveInt | None
    eval_last: PositiveInt
    restart: bool
    device: str
    threads: PositiveInt
    precision: Literal["float32", "bf16"]
    compile: bool
    scoring_batch: PositiveInt | None
    secure: bool
    secure_contributors: PositiveInt
    compare_alone: bool
    privacy: PrivacySettings
    quorum: PositiveInt | None
    deadline_seconds: PositiveFloat
    strategy: Method
    query: QuerySettings
    model: ModelSettings
    dataset: DatasetSettings
    augment: AugmentSettings
    partition: PartitionSettings
    train: TrainSettings

    @field_validator("device")
    @classmethod
    def _known_device(cls, device: str) -> str:
        kind, colon, index = device.partition(":")
        if device in ("auto", "cpu") or (kind == "cuda" and (index.isdigit() or not colon)):
            return device
        raise ValueError("use auto, cpu, cuda or cuda:N")

    @model_validator(mode="after")
    def _crop_fits(self) -> Self:
        if (self.augment.resize or self.dataset.size) < self.dataset.size:
            raise ValueError(f"augment.resize must be at least dataset.size, {self.dataset.size}")
        return self

    def sites_per_round(self, able: int) -> int:
        """Of those that have something to train on."""
        return whole_count(self.site_fraction * able)

    @property
    def is_private(self) -> bool:
        return self.privacy.epsilon is not None


class Settings(SiteSettings):
    """Everything that decides a run: also the server's own paths and addresses."""

    run_dir: str | None
    start_from: str | None
    superlink: str | None
    sites: tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...]
    label_deadline_hours: NonNegativeFloat | None
    engine: EngineSettings

    @property
    def is_deployed(self) -> bool:
        """Whether real sites serve it from other machines."""
        return self.superlink is not None and bool(self.sites)

    @property
    def site_count(self) -> int:
        return len(self.sites) or self.partition.sites

    def deciding(self) -> dict[str, Any]:
        """The values that decide a result, as opposed to where and on what it is computed."""
        where = dict.fromkeys(("name", "project", "run_dir", "superlink", "engine", "device"), True)
        values = self.model_dump(mode="json", exclude=where)
        if not (self.dataset.labels or self.dataset.name in ("isic2018", "ham10000")):
            values["dataset"].pop("keep_groups")  # the others have no groups
        if not (self.sites or self.dataset.name in ("folder", "isic2018", "ham10000")):
            for key in ("decoder", "cases"):  # the others are arrays, and not files
                values["dataset"].pop(key)
        return values

    def for_sites(self) -> SiteSettings:
        """Without the server's paths, which are not for a site to know or to act on."""
        values = self.model_dump(include=set(SiteSettings.model_fields))
        values["dataset"] |= dict.fromkeys(("path", "labels"))
        values["model"]["pretrained"] = False
        return SiteSettings.model_validate(values)
