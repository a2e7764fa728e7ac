"""Turns Hydra overrides into validated settings, and Hydra's errors into advice."""

import itertools
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from frugalfed import protection
from frugalfed.core.errors import InputError, choices
from frugalfed.core.registry import CUSTOM, DATASETS, MODELS, QUERIES, STRATEGIES
from frugalfed.core.settings import ALL_SITES, Settings
from frugalfed.core.yaml_file import syntax_error
from frugalfed.defaults import completed
from frugalfed.protocol.membership import is_federation

CONFIG_MODULE, CONFIG_NAME = "frugalfed.conf", "config"
GROUPS = (
    "dataset",
    "engine",
    "experiment",
    "model",
    "partition",
    "query",
    "strategy",
    "variant",
    "warmup",
)
PATH_KEYS = ("run_dir", "start_from", "dataset.path", "dataset.labels", "model.pretrained")
PRIVATE_GROUP = "private"  # chosen by the budget, and not by users
METHOD_OPTIONS = ("strategy.", "query.")
NO_WARMUP = {"warmup_rounds": 0, "warmup_epochs": None}  # the keys that every strategy has


def configure(*overrides: str) -> Settings:
    """The settings that these overrides give, such as `configure("strategy=fedavg rounds=5")`."""
    return settings_for(split_overrides(overrides))


def split_overrides(overrides: Sequence[str]) -> list[str]:
    """Split strings as a shell would, except that a path may hold spaces to its string's end."""
    words = []
    for text in overrides:
        key, _, value = text.partition("=")
        if key in (*PATH_KEYS, "sites") and not re.search(r"\s[\w.+~/]+=", value):
            words.append(text)
            continue
        try:
            words += shlex.split(text)
        except ValueError as error:
            raise InputError(
                f"Cannot read the overrides {text!r}: {error}. Check its quotes."
            ) from None
    return words


def settings_for(overrides: Sequence[str]) -> Settings:
    return compose_job(only(expand(overrides, sweep=False)))


def only(jobs: list[list[str]]) -> list[str]:
    if len(jobs) > 1:
        raise InputError(
            "A comma makes a sweep. Add -m to the command to run one, or give one value."
        )
    return jobs[0]


def expand(overrides: Sequence[str], sweep: bool) -> list[list[str]]:
    """The overrides of each job, in Hydra's grammar."""
    values: dict[str, list[str]] = {}
    for override in map(_parse, (quoted(text, sweep) for text in with_defaults(overrides))):
        key = override.get_key_element()
        if not override.is_sweep_override():
            values[key] = [str(override.input_line)]
        elif override.is_discrete_sweep() and not override.is_hydra_override():
            try:
                values[key] = [f"{key}={value}" for value in override.sweep_string_iterator()]
            except HydraException:
                values[key] = []
        if not values.get(key):
            raise InputError(
                f"{override.input_line} cannot be swept. List values, as in {key}=1,2."
            )
    for group in values.keys() & set(GROUPS):  # Hydra would take a name such as 3 for a number
        values[group] = [re.sub(r"=(\d+)$", r"='\1'", each) for each in values[group]]
    return [list(job) for job in itertools.product(*values.values())]


def quoted(override: str, sweep: bool) -> str:
    """Make a path absolute, and protect whatever it holds from Hydra's grammar."""
    key, equals, value = override.partition("=")
    if key == "sites" and equals:
        return "sites=" + ",".join(_site_list(each) for each in re.split(r"(?<=\]),(?=\[)", value))
    if key == "superlink" and is_federation(value):
        return f"{key}={_literal(_absolute(value))}"
    if key == "model.pretrained" and set(value.lower().split(",")) <= {"true", "false"}:
        return override
    if key.lstrip("+") not in PATH_KEYS or not equals or value == "null":
        return override
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        paths = [value[1:-1]]
    else:
        several = sweep and key != "run_dir" and not Path(value).exists()
        paths = value.split(",") if several else [value]
    if not all(paths):
        raise InputError(f"{override} names no path. Give one, or leave it out.")
    return f"{key}=" + ",".join(_literal(_absolute(path)) for path in paths)


def _site_list(text: str) -> str:
    inner = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    items = re.findall(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,]+?))\s*(?:,|$)""", inner)
    return "[" + ",".join(_literal("".join(item)) for item in items) + "]"


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())


def _literal(text: str) -> str:
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()


def with_defaults(overrides: Sequence[str]) -> list[str]:
    """A federation's sites are real, and real images are prepared as a folder's, not as digits."""
    given = dict(text.partition("=")[::2] for text in overrides)
    added = []
    if "sites" not in given and is_federation(given.get("superlink")):
        added.append(f"sites=[{ALL_SITES}]")
    real = added or given.get("sites", "[]") != "[]" or "dataset.labels" in given
    if real and not given.keys() & {"dataset", "experiment"}:
        added.append("dataset=folder")
    return [*added, *overrides]


def compose_job(overrides: Sequence[str]) -> Settings:
    # The budget decides which strategy and query there are, so their options have to wait for it.
    first = [each for each in overrides if not each.lstrip("+~").startswith(METHOD_OPTIONS)]
    values = _composed(first)
    epsilon = protection.epsilon_for(values)
    if epsilon is not None and values["private_form"]:
        values = _composed([f"{PRIVATE_GROUP}={values['private_form']}", *overrides])
    elif len(first) < len(overrides):
        values = _composed(overrides)
    values["privacy"]["epsilon"] = epsilon
    if masks_left_open := values["secure"] == protection.AUTO:
        values["secure"] = False
    for key in ("epochs_of", "private_form"):  # they serve only to compose
        values.pop(key, None)
    settings = completed(values)
    if settings.superlink is None:
        settings = settings.model_copy(update={"sites": tuple(map(_absolute, settings.sites))})
    return protection.masked_if_possible(settings) if masks_left_open else settings


def _composed(overrides: Sequence[str]) -> Any:
    """Hydra's values, as plain containers."""
    with own_hydra(), initialize_config_module(CONFIG_MODULE, version_base="1.3"):
        try:
            return OmegaConf.to_container(compose(CONFIG_NAME, list(overrides)), resolve=True)
        except yaml.MarkedYAMLError as error:  # in a file on the user's `hydra.searchpath`
            name = error.problem_mark.name if error.problem_mark else "A config file"
            raise InputError(syntax_error(name, error)) from None
        except (HydraException, OmegaConfBaseException, ValueError) as error:
            raise InputError(_advice(error, overrides)) from None


@contextmanager
def own_hydra() -> Iterator[None]:
    """Offer the installed methods to Hydra, and set aside any Hydra app of the caller's."""
    for registry in (DATASETS, MODELS, QUERIES, STRATEGIES):
        for name in (*registry.plugins(), *([] if registry is STRATEGIES else [CUSTOM])):
            if name not in built_in(registry.kind):
                keys = {"name": name} | (NO_WARMUP if registry is STRATEGIES else {})
                ConfigStore.instance().store(name, keys, group=registry.kind)
    shared = GlobalHydra.instance()
    callers, shared.hydra = shared.hydra, None
    try:
        yield
    finally:
        GlobalHydra.instance().hydra = callers


def _parse(text: str) -> Override:
    try:
        return OverridesParser.create().parse_overrides([text])[0]
    except HydraException:
        raise InputError(
            f"Cannot read the override {text!r}. Write KEY=VALUE, as in rounds=5."
        ) from None


def built_in(group: str) -> list[str]:
    names = (entry.name for entry in (files(CONFIG_MODULE) / group).iterdir())
    return [name.removesuffix(".yaml") for name in names if name.endswith(".yaml")]


def _advice(error: Exception, overrides: Sequence[str]) -> str:
    given = dict(text.partition("=")[::2] for text in overrides)
    chosen = (*GROUPS, PRIVATE_GROUP)
    groups = [f"{key}={value}" for key, value in given.items() if key in chosen]
    for group in sorted(given.keys() & set(GROUPS)):
        known = set(GlobalHydra.instance().config_loader().get_group_options(group)) - {CUSTOM}
        if (name := given[group].strip("'")) not in (*known, CUSTOM):
            return f"There is no {group}={name}. {choices(name, known)}"
    try:
        tree: Any = OmegaConf.to_container(compose(CONFIG_NAME, groups))
    except HydraException:
        tree = {}
    for key in given:
        is_setting = not key.startswith(("+", "~", "hydra")) and key not in chosen
        if tree and is_setting and (advice := _unknown_key(key, tree)):
            return advice
    reason = str(error).strip().splitlines()[0].rstrip(".")
    return f"Cannot use these overrides: {reason}. See `frugalfed simulate --help`."


def _unknown_key(key: str, tree: Mapping[str, Any]) -> str | None:
    known = list(_keys(tree))
    if key in known:
        return None
    parent, _, last = key.rpartition(".")
    if same_end := [each for each in known if each.rpartition(".")[2] == last]:
        return f"There is no setting {key}. Did you mean {' or '.join(same_end)}?"
    siblings = [each for each in known if each.rpartition(".")[0] == parent]
    return f"There is no setting {key}. {choices(key, siblings or [*tree, 'experiment'])}"


def _keys(tree: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in tree.items():
        yield prefix + name
        if isinstance(value, Mapping):
            yield from _keys(value, f"{prefix}{name}.")
