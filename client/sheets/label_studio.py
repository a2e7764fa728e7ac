"""Label Studio's formats: its config and tasks out, and its JSON and JSON-MIN exports back.

Its CSV export is read as a sheet.
"""

import base64
import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit
from xml.etree import ElementTree

from frugalfed.core.errors import InputError
from frugalfed.data.finding_names import USE_FINDINGS
from frugalfed.data.image_files import SUFFIXES
from frugalfed.data.label_columns import answer_field, no_answer
from frugalfed.data.naming import Naming
from frugalfed.data.sheet import Row
from frugalfed.data.sheet_headings import ASKED_COLUMN, HEADINGS, ID_COLUMN, key_of
from frugalfed.data.sheet_layout import Reading
from frugalfed.targets.labels import JOINER, NONE, UNSURE

CHOICES = "label"


def config(naming: Naming) -> str:
    view = ElementTree.Element("View")
    ElementTree.SubElement(
        view, "Image", name="image", value="$image", zoom="true", zoomControl="true"
    )
    kind = "multiple" if naming.findings else "single"
    choices = ElementTree.SubElement(
        view, "Choices", name=CHOICES, toName="image", choice=kind, required="true"
    )
    offered = list(naming.classes)
    if naming.findings:
        offered += [NONE, *(UNSURE + name for name in naming.classes)]
    for name in offered:
        ElementTree.SubElement(choices, "Choice", value=name)
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode") + "\n"


def tasks(previews: Mapping[str, str], naming: Naming) -> list[dict[str, Any]]:
    """`previews` maps our ids to paths below Label Studio's document root."""
    asked = {ASKED_COLUMN: JOINER.join(naming.classes)} if naming.findings else {}
    return [
        {"data": {"image": f"/data/local-files/?d={quote(path)}", ID_COLUMN: key, **asked}}
        for key, path in previews.items()
    ]


def steps(tasks: Path, config: Path, previews: Path) -> str:
    """How to label an export, with Label Studio kept to this machine."""
    settings = {
        "LOCAL_FILES_SERVING_ENABLED": "true",
        "LOCAL_FILES_DOCUMENT_ROOT": str(tasks.absolute().parent),
        "DISABLE_SIGNUP_WITHOUT_LINK": "true",
        "COLLECT_ANALYTICS": "false",
        "LATEST_VERSION_CHECK": "false",
        "SENTRY_DSN": "",  # crash reports, of the server and of the browser
        "FRONTEND_SENTRY_DSN": "",
    }
    words = [f"LABEL_STUDIO_{name}={shlex.quote(value)}" for name, value in settings.items()]
    words.append("label-studio start --internal-host 127.0.0.1 --username reader@example.org")
    command = " \\\n   ".join(words)
    return (
        "1. Start Label Studio for this machine alone, with sign-up and analytics off. "
        f"It asks you to choose a password.\n   {command}\n"
        f"2. Make a project with the labelling config in {config}\n"
        f"3. Add a Local Files source storage for {previews.absolute()}, and do not sync it\n"
        f"4. Import {tasks}, label, and export as JSON for `frugalfed site import`"
    )


def is_json(text: str) -> bool:
    """Stricter than a first bracket, which a sheet's title may have too."""
    return re.match(r'\s*+((\[\s*+)++[{\]]|(\[\s*+){3}|\{\s*")', text) is not None


class NoAnnotations(InputError):
    """Tasks alone, as `site export` writes them."""


@dataclass(frozen=True)
class _Annotation:
    place: str
    task: dict[str, Any]  # its data, with the annotator and the annotation's id and time
    answers: dict[str, list[str]]  # the choices, by the field that may hold them
    skipped: bool = False
    only_choices: bool = False  # a flat export mixes them with the task's data


def rows_of(path: Path, text: str, reading: Reading) -> list[Row]:
    try:
        exported = json.loads(text)
    except RecursionError:
        problem = f"{path} is JSON that is nested too deeply to be Label Studio's. Export it again."
        raise InputError(problem) from None
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). Export it again.") from None
    found: list[_Annotation] = []
    for number, task in enumerate(exported if isinstance(exported, list) else [exported], 1):
        place = f"{path}, task {number}"
        try:
            found += _full(place, task) if "data" in task else [_flat(place, task)]
        except (AttributeError, KeyError, TypeError):
            found.append(_Annotation(place, {}, {}))
    if not found:
        raise NoAnnotations(no_answer(str(path), ()))
    columns = reading.chosen
    image = columns.get("image") or _image_field(found)
    fields: dict[str, set[str]] = defaultdict(set)
    for each in found:
        for field, chosen in each.answers.items():
            if field not in (image, ID_COLUMN):
                fields[field].update(chosen)
    label = columns.get("label") or answer_field(str(path), fields, reading.naming)
    if label is None and len(fields) == 1 and all(each.only_choices for each in found):
        (label,) = fields  # whose rows will say that their choices are no classes
    if (group := columns.get("group")) and not any(group in each.task for each in found):
        raise InputError(f"{path} has no field {group}. Correct --group-column.")
    rows = [_row(each, image, label, group, reading.naming) for each in found]
    if not any(row.label or row.skipped or row.problem or row.group for row in rows):
        raise InputError(no_answer(str(path), fields))
    return rows


def located(row: Row) -> Row:
    """A task that was not made here names its image by Label Studio's address for it."""
    if row.id or (path := _path_in(row.image)) is None:
        return row
    return replace(row, image=f"/{path.lstrip('/')}")  # below a root that is not known here


def _path_in(address: str) -> str | None:
    """The file's path within its storage. Nothing is fetched."""
    if local := re.search(r"/data/local-files/?\?d=(.+)", address):
        return unquote(local[1])
    if cloud := re.fullmatch(r"(?:s3|gs|azure-blob)://[^/]+/(.+)", address, re.IGNORECASE):
        return cloud[1]  # a key as it is, in which # and % are ordinary characters
    try:
        if proxied := re.search(r"/(?:presign|resolve)/?\?fileuri=([^&]+)", address):
            inner = unquote(proxied[1])
            return _path_in(inner if "://" in inner else base64.urlsafe_b64decode(inner).decode())
        if re.match(r"https?://", address, re.IGNORECASE):
            return unquote(urlsplit(address).path)  # without the signature
    except ValueError:  # its row will say that it matches no image
        pass
    return None


def _text(value: Any) -> str:
    return "" if value is None else str(value).strip()


def _full(place: str, task: dict[str, Any]) -> Iterator[_Annotation]:
    """Predictions and drafts are not answers."""
    for annotation in task.get("annotations") or task.get("completions") or ():
        answers: dict[str, list[str]] = defaultdict(list)
        for each in annotation.get("result") or ():
            if each["type"] == "choices":
                field = _text(each.get("from_name")) or CHOICES
                answers[field] += map(_text, each["value"]["choices"])
        about = {
            "annotator": annotation.get("completed_by"),
            "annotation_id": annotation.get("id"),
            "updated_at": annotation.get("updated_at"),
        }
        skipped = bool(annotation.get("was_cancelled") or annotation.get("skipped"))
        yield _Annotation(place, task["data"] | about, answers, skipped, only_choices=True)


def _flat(place: str, task: dict[str, Any]) -> _Annotation:
    answers = {}
    for field, value in task.items():
        chosen = value.get("choices", ()) if isinstance(value, dict) else value
        chosen = chosen if isinstance(chosen, list | tuple) else [chosen]
        answers[field] = [_text(each) for each in chosen if not isinstance(each, dict)]
    return _Annotation(place, task, answers)


def _image_field(found: list[_Annotation]) -> str:
    """The one with a usual name, or else the first that holds the address of a file."""
    fields = {field: _text(value) for each in found for field, value in each.task.items()}
    named = (field for name in HEADINGS["image"] for field in fields if key_of(field) == name)
    files = (field for field, value in fields.items() if Path(value).suffix.lower() in SUFFIXES)
    return next(named, None) or next(files, "image")


def _row(
    annotation: _Annotation, image: str, label: str | None, group: str | None, naming: Naming
) -> Row:
    task, skipped = annotation.task, annotation.skipped
    if not (task.get(image) or task.get(ID_COLUMN)):
        unknown = "it is no Label Studio task, or names no image. Export as JSON or JSON-MIN"
        return Row(annotation.place, problem=unknown)
    chosen = [] if skipped or label is None else annotation.answers.get(label, [])
    problem = None
    if len(chosen) > 1 and not naming.findings:
        problem = f"it has {len(chosen)} choices. Leave one, or {USE_FINDINGS}"
    who = task.get("annotator")
    return Row(
        annotation.place,
        image=_text(task.get(image)),
        id=_text(task.get(ID_COLUMN)),
        label=JOINER.join(filter(None, chosen)),
        asked=_text(task.get(ASKED_COLUMN)),
        group=_text(group and task.get(group)),
        who=_text(who.get("id", who.get("email")) if isinstance(who, dict) else who),
        annotation=_text(task.get("annotation_id")),
        at=_text(task.get("updated_at")),
        skipped=skipped,
        problem=problem,
    )
