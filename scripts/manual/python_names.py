"""The reference of public Python names. A name that is listed here keeps working."""

import dataclasses
import importlib
import inspect
import re

from markup import code, table

import frugalfed
from frugalfed.core import registry

# Beside what the package itself exports: what plug-ins and ServerApps are written with.
PUBLIC = {
    "frugalfed": frugalfed.__all__,
    "frugalfed.client.query.pool": ["Pool"],
    "frugalfed.client.training.local_round": ["LocalRound", "Sums", "Update"],
    "frugalfed.client.training.supervised": ["Supervised"],
    "frugalfed.protocol.census": ["Census"],
    "frugalfed.protocol.messages": ["from_arrays"],
    "frugalfed.protocol.sums": ["Term"],
    "frugalfed.protocol.weights": ["Weights"],
    "frugalfed.strategies.active": ["Active"],
    "frugalfed.strategies.base": ["CycleStrategy"],
    "frugalfed.strategies.cbafed": ["CBAFed"],
    "frugalfed.strategies.flower": ["FlowerStrategy"],
    "frugalfed.strategies.method": ["Method", "Plan", "Setup"],
}


def blocks():
    yield "# Python names"
    yield "These names keep working from release to release. All others may change."
    for module, names in PUBLIC.items():
        yield f"## {module}"
        for name in names:
            found = getattr(importlib.import_module(module), name)
            yield f"### {name}"
            yield code("py", outline(name, found))
    yield "## Entry points"
    yield "A package [adds a part](../extending.md) under one of these groups."
    kinds = [each for each in vars(registry).values() if isinstance(each, registry.Registry)]
    yield table(["Adds a", "Group"], [[each.kind, f"`{each.entry_point_group}`"] for each in kinds])
    yield "The ClientApp is `frugalfed.client.app:app`."


def outline(name, found):
    """Its signature and docstring; for a class, also its fields and public methods."""
    if not inspect.isclass(found):
        return "\n".join([f"def {name}{parameters(found)}", *docstring(found)])
    lines = [f"class {name}", *docstring(found)]
    if dataclasses.is_dataclass(found):
        fields = [each.name for each in dataclasses.fields(found) if each.name[0] != "_"]
        lines.append(f"    # Fields: {', '.join(fields)}")
    for member, value in vars(found).items():
        if member.startswith(("_", "model_")):
            continue
        if isinstance(value, property):
            lines += [f"    {member}", *docstring(value, depth=2)]
        elif inspect.isfunction(function := getattr(value, "__func__", value)):
            lines += [f"    def {member}{parameters(function)}", *docstring(function, depth=2)]
    return "\n".join(lines)


def parameters(function):
    """Names and defaults only, since annotations print differently in each Python."""
    plain = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name not in ("self", "cls")
    ]
    return re.sub(r"<[^>]*>", "...", str(inspect.Signature(plain)))


def docstring(found, depth=1):
    text = inspect.cleandoc(found.__doc__ or "")
    if not text or text.startswith(f"{getattr(found, '__name__', '')}("):  # a dataclass's own
        return []
    return [f"{'    ' * depth}{line}".rstrip() for line in f'"""{text}"""'.splitlines()]
