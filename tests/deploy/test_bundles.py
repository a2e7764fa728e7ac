import re
import stat
from pathlib import Path

import pytest
import yaml
from kit import ROOT
from sites import cli

from frugalfed.protocol.membership import Record


def init(*flags, sites="a,b", host="fed.example.org", status=0):
    return cli("federation", "init", "fed", "--host", host, "--sites", sites, *flags, status=status)


def contents():
    return {path: path.read_bytes() for path in Path("fed").rglob("*") if path.is_file()}


def test_each_machine_gets_only_its_own_secret():
    init()
    secrets = {path: data for path, data in contents().items() if b"PRIVATE KEY" in data}
    assert sorted(map(str, secrets)) == [
        "fed/authority/ca.key",
        "fed/server/server.pem",
        "fed/sites/a/site.key",
        "fed/sites/b/site.key",
    ]
    assert len(set(secrets.values())) == 4
    assert {stat.S_IMODE(path.stat().st_mode) for path in secrets} == {0o600}


def test_nothing_is_overwritten():
    init()
    before = contents()
    init()
    assert "is not empty" in init(sites="a,c", status=2)
    assert "a site already" in cli("federation", "add", "fed", "A", status=2)
    assert contents() == before


@pytest.mark.parametrize(
    "wrong", [{"sites": "a,A"}, {"sites": "a,"}, {"sites": "../a"}, {"host": "https://x"}]
)
def test_bad_names_make_no_folder(wrong):
    init(**wrong, status=2)
    assert not Path("fed").exists()


def test_a_revoked_site_comes_back_only_with_a_new_key():
    init()
    old = Record.of(Path("fed")).sites["a"]
    cli("federation", "revoke", "fed/server", "a")
    assert "only a bundle" in cli("federation", "add", "fed/server", "a", status=2)
    cli("federation", "add", "fed", "a")
    record = Record.of(Path("fed"))
    assert record.revoked == {old: "a"}
    assert record.sites["a"] != old


def test_renewing_changes_only_the_servers_certificate():
    init()
    before = contents()
    cli("federation", "renew", "fed")
    assert [str(p) for p, data in contents().items() if data != before[p]] == [
        "fed/server/server.pem"
    ]


def test_submit_explains_what_is_missing():
    init()
    assert "Nothing serves" in cli("submit", "superlink=fed", status=2)
    assert "c is no site of" in cli("submit", "superlink=fed", "sites=[a,c]", status=2)


def test_compose_keeps_data_and_network_apart_and_names_images_that_can_be_built():
    init("--port", "443")
    server = yaml.safe_load(Path("fed/server/compose.yaml").read_text())["services"]["server"]
    site = yaml.safe_load(Path("fed/sites/a/compose.yaml").read_text())["services"]
    assert server["ports"] == ["443:9092"]
    assert not re.search("SITE|IMAGES", str(site["node"]))
    assert site["worker"]["network_mode"] == "none"
    assert site["worker"]["volumes"][1]["read_only"]
    named = {name for data in contents().values() for name in re.findall(rb"image: (.*)", data)}
    built = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    assert {name.decode() for name in named} == {each["image"] for each in built.values()}
