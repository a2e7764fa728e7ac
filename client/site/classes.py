"""Changes a site's classes. No answer is rewritten: an old name lives on as an alias."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from frugalfed.client.pick import Pick
from frugalfed.client.site import finding_changes
from frugalfed.client.site.config import SiteConfig
from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.site.scan import scan
from frugalfed.client.site.yaml_edit import editing
from frugalfed.client.store import answers, files, labels, page_answers, requests, weak_labels
from frugalfed.core.errors import InputError, choices
from frugalfed.core.settings import validated
from frugalfed.data.finding_names import USE_FINDINGS
from frugalfed.data.text import folded
from frugalfed.targets.labels import JOINER


def refuse_joined(names: Iterable[str]) -> None:
    if joined := next((name for name in names if JOINER in name), None):
        raise InputError(
            f"{joined} is several findings, and no class. List each, and {USE_FINDINGS}."
        )


def add(site: SiteFolder, names: Sequence[str]) -> None:
    """An added finding is unknown in the earlier answers."""
    with _alone(site) as site:
        config = site.config
        for name in names:
            if (known := config.class_named(name)) is not None:
                raise InputError(
                    f"{name} already means the class {known}. To divide that class, use --split."
                )
        _changed(config, classes=[*config.classes, *names]).rewrite(site.path)


def remove(site: SiteFolder, names: Sequence[str]) -> None:
    """Take findings off the list. What the answers say of them counts again if they are added."""
    with _alone(site) as site:
        config = site.config
        if not config.findings:
            raise InputError("A class's images need another class. Use --merge or --split.")
        gone = {_meant(site, name) for name in names}
        _changed(
            config,
            classes=[name for name in config.classes if name not in gone],
            aliases={name: each for name, each in config.aliases.items() if name not in gone},
            guide={
                key: each
                for key, each in config.guide.items()
                if config.class_named(key) not in gone
            },
        ).rewrite(site.path)


def rename(site: SiteFolder, old: str, new: str) -> None:
    with _alone(site) as site:
        was = site.config.class_named(old)
        taken = site.config.class_named(new)
        if was is not None and taken not in (None, was):
            raise InputError(
                f"{new} already means the class {taken}. To join the two, use --merge."
            )
        _merge(site, [old], new)


def merge(site: SiteFolder, old: Sequence[str], new: str) -> None:
    with _alone(site) as site:
        _merge(site, old, new)


def split(site: SiteFolder, old: str, new: Sequence[str]) -> int:
    """Set the old class's labels aside, and request those images again. Returns how many."""
    with _alone(site) as site:
        return _split(site, _meant(site, old), new)


@contextmanager
def _alone(site: SiteFolder) -> Iterator[SiteFolder]:
    """The site as it is once no other command is changing its classes."""
    with editing(site.path):
        yield SiteFolder(site.path)
        with SiteFolder(site.path).writing():
            pass  # which counts the votes under the new names


def _merge(site: SiteFolder, old: Sequence[str], new: str) -> None:
    config = site.config
    parts = [_meant(site, name) for name in old]
    if (taken := config.class_named(new)) is not None and taken not in parts:
        parts.append(new := taken)
    others = (name for part in parts for name in (part, *config.aliases.get(part, ())))
    aliases = {name: each for name, each in config.aliases.items() if name not in parts}
    if kept := tuple(dict.fromkeys(name for name in others if folded(name) != folded(new))):
        aliases[new] = kept
    classes = _replaced(config.classes, parts, [new])
    changed = _changed(config, classes=classes, aliases=aliases)
    if config.findings:
        with site.writing() as db:
            finding_changes.merge(db, parts)
    changed.rewrite(site.path)


def _split(site: SiteFolder, old: str, new: Sequence[str]) -> int:
    config = site.config
    parts = [
        name if (known := config.class_named(name)) in (None, old) else known or name
        for name in new
    ]
    names = {folded(name) for name in parts}
    if len(names) < 2:
        raise InputError("A split needs two new classes or more, as a,b. For one, use --rename.")
    aliases = {name: each for name, each in config.aliases.items() if name != old}
    if old in parts and old in config.aliases:
        aliases[old] = tuple(name for name in config.aliases[old] if folded(name) not in names)
    changed = _changed(
        config,
        classes=_replaced(config.classes, [old], parts),
        aliases=aliases,
        guide=_guide(config, old, parts),
    )

    def is_open_again(label: str) -> bool:
        """A label from before two classes were merged still says which of them it is."""
        tells = folded(label) in names and folded(label) != folded(old)
        return (config.class_named(label) or label) == old and not tells

    # The labels first: if the command is cut short, giving it again finishes the change.
    count = _request_again(site, old, parts, is_open_again)
    changed.rewrite(site.path)
    return count


def _request_again(
    site: SiteFolder, old: str, parts: Sequence[str], wanted: Callable[[str], bool]
) -> int:
    scan(site)
    with site.writing() as db:
        if site.config.findings:
            again = finding_changes.split(db, old, parts, wanted)
        else:
            standing = labels.standing(db)
            again = [image for image, label in standing.items() if label and wanted(label)]
            labels.set_aside(db, again, answers.this_user())
            answers.set_aside(db, wanted, answers.this_user())  # those that do not stand, too
            weak_labels.set_aside(db, wanted)
        page_answers.note_split(db, old)
        if again:
            picks = [Pick(image, rank=0) for image in sorted(again)]
            requests.open_batch(db, uuid.uuid4().hex, 0, labels.SPLIT, picks)
        return len(files.present(db).intersection(again))


def _meant(site: SiteFolder, name: str) -> str:
    """A class, or a label whose class has been taken out of site.yaml by hand."""
    with site.reading() as db:
        if site.config.findings:
            given = {folded(each): each for each in labels.findings_answered(db)}
        else:
            given = {folded(each): each for each in set(labels.standing(db).values()) if each}
    if (found := site.config.class_named(name) or given.get(folded(name))) is None:
        raise InputError(f"{name} is no class. {choices(name, site.config.classes)}")
    return found


def _replaced(classes: Sequence[str], old: Sequence[str], new: Sequence[str]) -> list[str]:
    """With the new names where the first old one stood."""
    in_place = (name for each in classes for name in (new if each in old else [each]))
    return list(dict.fromkeys([*in_place, *new]))


def _guide(config: SiteConfig, old: str, parts: Sequence[str]) -> Mapping[str, object]:
    """Each part starts with what annotators were told of the whole."""
    kept = {name: each for name, each in config.guide.items() if config.class_named(name) != old}
    whole = [each for name, each in config.guide.items() if name not in kept]
    joined = {
        "note": " ".join(each.note for each in whole),
        "examples": [file for each in whole for file in each.examples],
    }
    return (dict.fromkeys(parts, joined) if whole else {}) | kept


def _changed(config: SiteConfig, **values: object) -> SiteConfig:
    try:
        changed = validated(SiteConfig, config.model_dump() | values)
        refuse_joined(set(changed.classes) - set(config.classes))
    except InputError as error:
        raise InputError(f"The classes were left as they are. {error}") from None
    return changed
