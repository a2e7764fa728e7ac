"""The reference of settings, from the files in conf/ and their comments."""

import re
from pathlib import Path

from markup import code

CONF = Path(__file__).parents[2] / "conf"
GROUPS = ("strategy", "query", "model", "dataset", "partition", "engine")
PRESETS = ("experiment", "variant", "warmup", "table")


def blocks():
    yield "# Settings"
    yield (
        "Give a setting as `KEY=VALUE`, with dots between its levels, as in `train.lr=0.1`. "
        "Choose from a group in the same way, as in `strategy=fedavg`; the choice brings the keys "
        "shown under it, such as `strategy.warmup_rounds`. "
        "`frugalfed simulate --show` prints what a run would get."
    )
    yield "## Every run"
    yield code("yaml", own_keys(CONF / "config.yaml").partition("\n\n")[2])
    for group in GROUPS:
        yield f"## {group}"
        for path in sorted((CONF / group).glob("*.yaml")):
            yield f"### {group}={path.stem}"
            yield code("yaml", with_parts(path))
    for group in PRESETS:
        yield f"## {group}"
        paths = sorted((CONF / group).glob("*.yaml"))
        yield "\n".join(
            f"- [`{group}={path.stem}`](../../conf/{group}/{path.name}) {about(path)}".rstrip()
            for path in paths
        )


def own_keys(path):
    """A file's text, less what only Hydra reads."""
    text = path.read_text(encoding="utf-8")
    return re.sub(r"(?m)^(# @package.*\n|(defaults|hydra):\n( .*\n)+)", "", text)


def with_parts(path):
    """A choice's own keys, and those that it includes from other files."""
    included = re.findall(r"(?m)^  - (/?)([\w/]+)(?:@_here_)?$", path.read_text(encoding="utf-8"))
    files = [(CONF if root else path.parent) / f"{name}.yaml" for root, name in included]
    texts = [own_keys(path).strip(), *(with_parts(file) for file in files if file.exists())]
    return "\n".join(texts)


def about(path):
    """The comment that a file begins with."""
    comment = re.match(r"(#.*\n)*", own_keys(path))[0]
    return " ".join(line.lstrip("# ") for line in comment.splitlines())
