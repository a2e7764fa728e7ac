"""A site folder of 0.1.0 opens whole."""

import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from sites import check, cli, held_out, history, labels, make_site, read_csv, traces_of

from frugalfed.client.site.folder import SiteFolder
from frugalfed.client.store import requests, schema

LABELS, BACKUP = "north/labels.sqlite", "north/labels.format-1.sqlite"

pytestmark = pytest.mark.usefixtures("stored")


def rows(path, query):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(query).fetchall()


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        return schema.format_of(db), list(db.iterdump())


def test_labels_history_sides_requests_and_links_all_stay(stored):
    answers = rows(LABELS, "SELECT label, who, source, chosen_by FROM answers")
    standing = dict(rows(LABELS, "SELECT path, label FROM labels JOIN files USING (image)"))
    held = {path for (path,) in rows(LABELS, "SELECT last_path FROM images WHERE role != 'train'")}
    settings = Path("north/site.yaml").read_bytes()

    assert (labels("north"), history("north"), held_out("north")) == (standing, answers, held)
    assert standing["a24.png"] == "a"  # the correction
    assert list(standing.values()).count(None) == 1  # the skip
    assert check("north")["labelled"] == 26
    cli("site", "export", "north", "--out", "ask.csv")
    assert [row["image"] for row in read_csv("ask.csv")] == stored["open"]
    assert cli("site", "invite", "north") == "second\n"
    assert Path("north/site.yaml").read_bytes() == settings


def test_guesses_become_data():
    with closing(sqlite3.connect(LABELS)) as db, db:
        db.execute("UPDATE requests SET guess = 'coat (long) (73%)'")
    with SiteFolder(Path("north")).reading() as db:
        picks = requests.open_picks(db)
    assert [(pick.guess, pick.probabilities, pick.rank) for pick in picks] == 2 * [
        ("coat (long)", {"coat (long)": 0.73}, 0)
    ]


def test_a_migrated_site_has_the_tables_of_a_new_one_and_a_backup():
    before = dump(LABELS)
    check("north")
    make_site(["1.png"])
    tables = "SELECT sql FROM sqlite_master"
    assert rows(LABELS, tables) == rows("site/labels.sqlite", tables)
    assert dump(BACKUP) == before
    assert (before[0], dump(LABELS)[0]) == (1, schema.FORMAT)
    assert not list(Path("site").glob("labels.format*"))


def test_those_who_open_it_at_once_migrate_it_once():
    def count(_):
        with SiteFolder(Path("north")).reading() as db:
            return len(requests.open_requests(db))

    before = dump(LABELS)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(count, range(8))) == [2] * 8
    assert dump(BACKUP) == before


KILLED_MIDWAY = """
import os, pathlib
from frugalfed.client.store import database, schema

schema.STEPS[schema.FORMAT].append(lambda db: os.kill(os.getpid(), 9))
database.create(pathlib.Path("north/labels.sqlite"))
"""


def test_a_kill_during_the_migration_leaves_the_old_format():
    before = dump(LABELS)
    assert subprocess.run([sys.executable, "-c", KILLED_MIDWAY]).returncode == -signal.SIGKILL
    assert dump(LABELS) == before
    assert check("north")["labelled"] == 26
    assert dump(BACKUP) == before


def test_forgetting_reaches_the_backup_and_the_state_of_a_waiting_run():
    ids = [image for (image,) in rows(LABELS, "SELECT id FROM images WHERE sheet_group = 'p11'")]
    secrets = [*ids, *map(bytes.fromhex, ids), r"b22\.png", r"c23\.png"]
    assert {path.suffix for path in traces_of(secrets, "north")} == {".sqlite", ".safetensors"}
    Path("sheet.csv").write_text("image,patient\na0.png,mrn-1")
    cli("site", "import", "north", "sheet.csv")
    with closing(sqlite3.connect(BACKUP)) as db, db:  # a mistake that has been corrected since
        db.execute("UPDATE images SET sheet_group = 'p11' WHERE last_path = 'a0.png'")
    shown = cli("site", "forget", "north", "--group", "p11")
    assert rows(BACKUP, "SELECT 1 FROM images WHERE sheet_group = 'p11'") == []
    assert "which may have used them" in shown
    assert traces_of(secrets, "north") == []
    assert rows(BACKUP, "SELECT count(label) FROM labels") == [(24,)]
