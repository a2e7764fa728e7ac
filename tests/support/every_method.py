"""Small runs that reach every strategy and query in `conf/`."""

import itertools

from kit import config_names, configured, frozen_cnn, frozen_vit, tiny
from torch import nn

# `private` is not seeded, and permits one query: tests/client/private has its contracts.
STRATEGIES = [name for name in config_names("strategy") if name != "private"]
QUERIES = [name for name in config_names("query") if name != "none"]
# Queries and strategies do not see each other, so each is paired with one of the other kind.
PAIRS = list(zip(itertools.cycle(STRATEGIES), QUERIES, strict=False))
EAGER = {"strategy": {"tau": 0, "threshold": 0.1}, "query": {"steps": 5}}


def overrides_for(strategy, query="none"):
    """With thresholds low enough that so short a run has pseudo-labels."""
    chosen = [f"strategy={strategy}", f"query={query}"]
    settings = configured(*chosen)
    for group, values in EAGER.items():
        known = getattr(settings, group).options
        chosen += [f"{group}.{key}={value}" for key, value in values.items() if key in known]
    if strategy == "frugal":
        chosen.append("rounds=12")  # it labels nothing in the first ten
    if strategy == "ridge":
        chosen += frozen_cnn()
    if strategy == "tuned":
        chosen += [*frozen_vit(), "model.adapter=4"]
    if "local_only" in settings.query.options:
        chosen.append("query.local_only.max_epochs=2")
    return [*chosen, "dataset.train_images=120", "query.budget=10", "train.epochs=1"]


def linear(channels, size, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(channels * size * size, classes))


def parts_for(strategy):
    """A linear model, which is much quicker, for each strategy that needs no encoder."""
    return {} if strategy in ("ridge", "tuned") else {"model": linear}


def brief(*overrides, **parts):
    """As `tiny`, in a fifth of the steps: for tests of what a run does, and not of its accuracy."""
    fewer = ["dataset.train_images=48", "query.budget=8"]
    queries = [word for word in " ".join(overrides).split() if word.startswith("query=")]
    if "query" not in parts and "local_only" in configured(*queries).query.options:
        fewer.append("query.local_only.max_epochs=2")
    return tiny(*fewer, *overrides, **parts)


ON_DEVICES = [*PAIRS, ("private", "random")]
# They draw from the device's own generator, so two devices train on different draws.
DRAW_ON_DEVICE = ("fixmatch", "flexmatch")


def smallest(strategy, query):
    """Overrides for a few steps of each part of the two, to try them on another device."""
    chosen = [*overrides_for(strategy, query), "partition=equal query.budget=6"]
    chosen += ["dataset.train_images=40 dataset.validation_images=16 train.batch_size=16"]
    if strategy == "private":
        return [*chosen, *frozen_cnn(), "privacy.epsilon=8 cycles=1"]
    return [*chosen, "rounds=11" if strategy == "frugal" else "rounds=1"]
