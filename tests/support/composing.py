"""Has Hydra compose each choice of groups once, where the product composes for every run.

Composing takes longer than most tests' runs. Hydra applies overrides of values last, so they can be
applied to a copy. Commands that tests start as processes still take the product's own path.
"""

import copy
from functools import cache

import hydra
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from frugalfed.config import GROUPS


@cache
def _of_groups(name, groups):
    return hydra.compose(name, list(groups))


@cache
def _parsed(override):
    return OverridesParser.create().parse_override(override)


def compose(name, overrides):
    if any(word.lstrip("+~").startswith("hydra") for word in overrides):
        return hydra.compose(name, overrides)
    groups = tuple(word for word in overrides if word.partition("=")[0] in (*GROUPS, "private"))
    try:
        config = copy.deepcopy(_of_groups(name, groups))
        values = [_parsed(word) for word in overrides if word not in groups]
        ConfigLoaderImpl._apply_overrides_to_config(values, config)
    except HydraException:
        return hydra.compose(name, overrides)  # for the very error that a user gets
    return config
