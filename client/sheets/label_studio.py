"""Label Studio's formats: its config and tasks out, and its JSON and JSON-MIN exports back.

Its CSV export is read as a sheet.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

from frugalfed.core.errors import InputError
from frugalfed.data.sheet import ID_COLUMN, Row

CHOICES = "label"


def config(classes: Sequence[str]) -> str:
    view = ElementTree.Element("View")
    ElementTree.SubElement(
        view, "Image", name="image", value="$image", zoom="true", zoomControl="true"
    )
    choices = ElementTree.SubElement(
        view, "Choices", name=CHOICES, toName="image", choice="single", required="true"
    )
    for name in classes:
        ElementTree.SubElement(choices, "Choice", value=name)
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode") + "\n"


def tasks(previews: Mapping[str, str]) -> list[dict[str, Any]]:
    """`previews` maps our ids to paths below Label Studio's document root."""
    return [
        {"data": {"image": f"/data/local-files/?d={quote(path)}", ID_COLUMN: key}}
        for key, path in previews.items()
    ]


def is_json(text: str) -> bool:
    """Stricter than a first bracket, which a sheet's title may have too."""
    return re.match(r'\s*(\[\s*[{\]]|\{\s*")', text) is not None


def rows_of(path: Path, text: str) -> list[Row]:
    try:
        exported = json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Export it again.") from None
    rows: list[Row] = []
    for number, task in enumerate(exported if isinstance(exported, list) else [exported], 1):
        place = f"{path}, task {number}"
        try:
            rows += _full(place, task) if "data" in task else [_flat(place, task)]
        except (AttributeError, KeyError, TypeError):
            rows.append(
                Row(place, problem="it is no Label Studio task. Export as JSON or JSON-MIN")
            )
    return rows


def _full(place: str, task: dict[str, Any]) -> Iterator[Row]:
    """Predictions and drafts are not answers."""
    for annotation in task.get("annotations") or task.get("completions") or ():
        results = annotation.get("result") or ()
        chosen = [
            c for each in results if each["type"] == "choices" for c in each["value"]["choices"]
        ]
        answer = {
            CHOICES: {"choices": chosen},
            "annotator": annotation.get("completed_by"),
            "annotation_id": annotation.get("id"),
            "updated_at": annotation.get("updated_at"),
        }
        skipped = bool(annotation.get("was_cancelled") or annotation.get("skipped"))
        yield _flat(place, task["data"] | answer, skipped)


def _flat(place: str, task: dict[str, Any], skipped: bool = False) -> Row:
    def text(value: Any) -> str:
        return "" if value is None else str(value).strip()

    label, who = task.get(CHOICES), task.get("annotator")
    chosen = label["choices"] if isinstance(label, dict) else [label]
    several = len(chosen) > 1 and not skipped
    if not (task.get("image") or task.get(ID_COLUMN)):
        raise KeyError(ID_COLUMN)
    return Row(
        place,
        image=text(task.get("image")),
        id=text(task.get(ID_COLUMN)),
        label="" if skipped or not chosen else text(chosen[0]),
        who=text(who.get("id", who.get("email")) if isinstance(who, dict) else who),
        annotation=text(task.get("annotation_id")),
        at=text(task.get("updated_at")),
        skipped=skipped,
        problem=f"it has {len(chosen)} choices. Leave one" if several else None,
    )
