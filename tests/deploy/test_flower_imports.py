"""import-linter sees only a package's top name, so this holds the contract on Flower's parts."""

import ast

from kit import ROOT

PUBLIC = {"flwr.app", "flwr.clientapp", "flwr.serverapp", "flwr.serverapp.strategy"}
PACKAGES = ("frugalfed", "client", "server", "strategies", "examples")


def imported_modules(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            yield node.module or ""
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_flowers_internals_are_imported_in_one_package():
    sources = {file.resolve() for name in PACKAGES for file in (ROOT / name).rglob("*.py")}
    importing = {
        file.parent
        for file in sources
        for module in imported_modules(file)
        if module.partition(".")[0] == "flwr" and module not in PUBLIC
    }
    assert importing == {(ROOT / "frugalfed/flower").resolve()}
