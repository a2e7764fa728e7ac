import json
from base64 import b64encode
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from sites import check, cli, import_text, labels, make_site, request, write_csv

from frugalfed.client.sheets import label_studio
from frugalfed.core.errors import InputError
from frugalfed.data.naming import Naming
from frugalfed.data.sheet_layout import Reading

PATHS = ["0.png", "1.png", "2.png", "3.png"]
ODD = 'b & "<c>"'


@pytest.fixture
def tasks():
    make_site(PATHS, classes='a,"b & ""<c>"""')
    request(PATHS)
    cli("site", "export", "site", "--format", "label-studio", "--out", "my tasks.json")
    return [task["data"] for task in json.loads(Path("my tasks.json").read_text())]


def result(*choices):
    return [
        {"from_name": "label", "to_name": "image", "type": "choices", "value": {"choices": choices}}
    ]


def annotation(number, *choices, user=1, day=1):
    updated = f"2026-01-0{day}T10:00:00.5Z"
    return {
        "id": number,
        "completed_by": user,
        "result": result(*choices) if choices else [],
        "updated_at": updated,
    }


def full(*pairs):
    return json.dumps(
        [{"id": at, "data": data, "annotations": each} for at, (data, each) in enumerate(pairs)]
    )


def flat(data, number, label):
    return data | {
        "id": number,
        "label": label,
        "annotator": 1,
        "annotation_id": number,
        "updated_at": "2026-01-01T10:00:00.500000Z",
    }


def test_the_config_and_tasks(tasks):
    config = ElementTree.parse("my tasks_config.xml")
    assert [each.get("value") for each in config.iter("Choice")] == ["a", ODD]
    assert all(
        Path(unquote(data["image"].removeprefix("/data/local-files/?d="))).is_file()
        for data in tasks
    )
    assert len(tasks) == 4


def test_three_exports_of_the_same_answers_count_once(tasks):
    rows = [flat(tasks[0], 1, "a"), flat(tasks[1], 2, ODD), flat(tasks[2], 3, None)]
    write_csv("flat.csv", rows)
    assert "Imported 2 labels" in cli("site", "import", "site", "flat.csv")
    assert "Imported 0 labels" in import_text(json.dumps(rows))
    assert "Imported 0 labels" in import_text(
        full((tasks[0], [annotation(1, "a")]), (tasks[1], [annotation(2, ODD)]))
    )
    assert labels() == {"0.png": "a", "1.png": ODD}


def test_skips_count_and_predictions_and_drafts_do_not(tasks):
    unanswered = {
        "data": tasks[1],
        "predictions": [{"result": result("a")}],
        "drafts": [{"result": result("a")}],
    }
    skipped = {"data": tasks[0], "annotations": [annotation(1) | {"was_cancelled": True}]}
    import_text(
        json.dumps([unanswered, skipped, {"data": tasks[2], "annotations": [annotation(2)]}])
    )
    assert (labels(), check()["requested"]) == ({"0.png": None}, 3)


def test_an_older_export_never_undoes_a_correction_even_if_it_comes_later(tasks):
    import_text(full((tasks[0], [annotation(1, ODD, day=2)])))
    import_text(full((tasks[0], [annotation(1, "a", day=1)])))
    assert labels() == {"0.png": ODD}
    import_text(full((tasks[0], [annotation(1, "a", day=3)])))
    assert labels() == {"0.png": "a"}


def test_two_annotators_who_disagree(tasks):
    second = annotation(2, ODD, user={"id": 2, "email": "reader@example.org"})
    assert "user 1 says a, Label Studio user 2 says b" in import_text(
        full((tasks[0], [annotation(1, "a"), second]))
    )


def test_several_choices_and_another_sites_task_are_refused(tasks):
    foreign = tasks[1] | {"frugalfed_id": "img-" + "0" * 32}
    shown = import_text(
        full((tasks[0], [annotation(1, "a", ODD)]), (foreign, [annotation(2, "a")])), status=2
    )
    assert "task 1: it has 2 choices" in shown
    assert "is no image of this site" in shown


def saved_as(kind, *records):
    """An export of one annotation per record, whose fields named `q_...` are its choices."""
    about = [{"id": n, "annotator": 1, "annotation_id": n} for n in range(1, len(records) + 1)]
    rows = [
        {key.removeprefix("q_"): value for key, value in record.items()} | each
        for record, each in zip(records, about, strict=True)
    ]
    if kind == "csv":
        write_csv("export.csv", rows)
        return Path("export.csv").read_text()
    if kind == "min":
        return json.dumps(rows)
    return full(
        *(
            (
                {key: value for key, value in record.items() if not key.startswith("q_")},
                [
                    annotation(number)
                    | {
                        "result": [
                            result(value)[0] | {"from_name": key[2:]}
                            for key, value in record.items()
                            if key.startswith("q_")
                        ]
                    }
                ],
            )
            for number, record in enumerate(records, 1)
        )
    )


KINDS = pytest.mark.parametrize("kind", ["csv", "min", "full"])


@KINDS
@pytest.mark.parametrize("field", ["choice", "Befund"])
def test_a_project_with_its_own_field_names(kind, field):
    make_site(["ward 1/1.png", "ward 2/1.png"])
    image = "/data/local-files/?d=scans/ward%202/1.png"
    import_text(saved_as(kind, {"img": image, "age": 61, "q_quality": "good", f"q_{field}": "b"}))
    assert labels() == {"ward 2/1.png": "b"}


@KINDS
def test_two_fields_that_name_classes_need_a_choice(kind):
    make_site(["1.png"])
    export = saved_as(kind, {"image": "1.png", "q_first": "a", "q_second": "b"})
    assert "first and second could each hold" in import_text(export, status=2)
    import_text(export, "--label-column", "second")
    assert labels() == {"1.png": "b"}


@KINDS
def test_an_export_with_no_usable_answer_is_an_error(kind):
    make_site(["1.png"])
    export = saved_as(kind, {"image": "1.png", "note": "blurred"})
    assert "has no usable answer" in import_text(export, status=2)


@pytest.mark.usefixtures("tasks")
def test_the_tasks_themselves_are_no_answers_and_may_be_exported_again():
    assert "has no usable answer" in cli("site", "import", "site", "my tasks.json", status=2)
    assert "Wrote 4" in cli("site", "export", "site", "--out", "my tasks.json")


def test_cloud_addresses_are_matched_by_the_paths_end():
    addresses = {
        "ward 1/50% x#1.png": "s3://bucket/scans/ward 1/50% x#1.png",
        "ward 1/a+b.png": "gs://bucket/a+b.png",
        "ward 2/côté.png": "azure-blob://box/ward 2/côté.png",
        "ward 2/2.png": "https://bucket.example.org/scans/ward%202/2.png?Signature=a%2Fb",
        "ward 3/2.png": f"/tasks/7/resolve/?fileuri={b64encode(b's3://b/ward 3/2.png').decode()}",
    }
    make_site(list(addresses))
    import_text(full(*(({"image": each}, [annotation(1, "a")]) for each in addresses.values())))
    assert labels() == dict.fromkeys(addresses, "a")


@pytest.mark.parametrize("opening", ["[", '{"a":', "[\n"])
def test_deeply_nested_json_is_called_that(opening):
    with pytest.raises(InputError, match="nested too deeply"):
        label_studio.rows_of(Path("x.json"), opening * 200_000, Reading(Naming(), {}))
    assert label_studio.is_json(opening * 200_000)


def test_the_steps_keep_label_studio_to_this_machine():
    steps = label_studio.steps(Path("my tasks/tasks.json"), Path("config.xml"), Path("previews"))
    for setting in ("--internal-host 127.0.0.1", "SIGNUP_WITHOUT_LINK=true", "ANALYTICS=false"):
        assert setting in steps
    assert f"DOCUMENT_ROOT='{Path('my tasks').absolute()}'" in steps
