"""How a stored run's settings become today's. Each step writes down what such a run did."""

from typing import Any

from frugalfed.core import formats

Values = dict[str, Any]

_LEFT_UNSAID_BY_1: Values = {
    "site_fraction": 1,
    "eval_last": 1,
    "scoring_batch": None,
    "secure": False,
    "compare_alone": False,
    "privacy": {"epsilon": None, "delta": 1e-5},
    "query": {"hold_out": 0, "random_cycles": 0},
    "model": {"pretrained": False, "frozen": False, "feature_precision": "float32"},
    "dataset": {"file": None, "labels": None, "keep_groups": False},
    "partition": {"sources": [], "covering": False, "filling": False},
    "engine": {"workers": None, "gpus_per_site": 0, "address": None},
}
_LEFT_UNSAID_BY_2: Values = {
    "project": None,
    "secure_contributors": 3,
    "query": {"pool": None},
    "dataset": {
        "decoder": 2,
        "groups": None,
        "cases": "file",
        "findings": False,
        "frames": 16,
        "window": "auto",
    },
}
_OPTIONS_LEFT_UNSAID: Values = {
    "ridge": {"findings_penalty": 2, "balance": 1, "equal_rows": False, "weak_weight": 0.3},
    **dict.fromkeys(("cbafed", "fedavg_plus"), {"first_global_mix": None}),  # noqa: RUF024
    **dict.fromkeys(  # noqa: RUF024
        ("fed_consist", "fixmatch", "flexmatch"), {"unlabelled_weight": 1, "unlabelled_ratio": 1}
    ),
}


def _filled(values: Values, unsaid: Values) -> Values:
    filled = dict(values)
    for key, value in unsaid.items():
        if isinstance(value, dict):
            filled[key] = value | values.get(key, {})
        else:
            filled.setdefault(key, value)
    return filled


def _to_2(values: Values) -> Values:
    return _filled(values, _LEFT_UNSAID_BY_1)


def _to_3(values: Values) -> Values:
    if values["strategy"]["name"] == "private":  # it goes on with today's method
        kept = {key: each for key, each in values["strategy"].items() if key != "most_dimensions"}
        values = values | {"strategy": kept | {"pictures": 128}}
    options = _OPTIONS_LEFT_UNSAID.get(values["strategy"]["name"], {})
    return _filled(values, _LEFT_UNSAID_BY_2 | {"strategy": options})


STEPS: formats.Steps = {2: _to_2, 3: _to_3}
FORMAT = formats.newest(STEPS)
