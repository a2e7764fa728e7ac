import re
import shlex
import ssl
import stat
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric import ec
from kit import ROOT
from sites import cli

from frugalfed.cli import main
from frugalfed.deploy import systemd
from frugalfed.deploy.bundles import read_site_bundle
from frugalfed.flower.fleet import Disconnected, Fleet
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
    assert "network_mode" not in site["page"]
    assert site["page"]["ports"] == ["127.0.0.1:${PAGE_PORT:-8765}:8765"]
    assert "networks" not in site["node"]
    assert site["worker"]["volumes"][1]["read_only"]
    named = {name for data in contents().values() for name in re.findall(rb"image: (.*)", data)}
    built = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    assert {name.decode() for name in named} == {each["image"] for each in built.values()}


def services_of(bundle):
    return yaml.safe_load(Path(bundle, "compose.yaml").read_text())["services"]


def test_compose_finds_its_settings_in_a_new_shell_and_binds_folders_by_the_long_form():
    init()
    for bundle in ("fed/server", "fed/sites/a"):
        named = set(re.findall(r"^(\w+)=", Path(bundle, ".env").read_text(), re.MULTILINE))
        named -= {"MORE_SITES"}  # systemd's
        assert set(re.findall(r"\$\{(\w+)", Path(bundle, "compose.yaml").read_text())) == named
        volumes = [v for service in services_of(bundle).values() for v in service["volumes"]]
        assert {v for v in volumes if isinstance(v, str)} <= {"socket:/run/frugalfed"}
    variables = services_of("fed/server")["server"]["environment"]
    assert variables["XDG_CACHE_HOME"].startswith("/bundle/")
    assert "PROXY" in variables["https_proxy"]


def test_a_server_on_localhost_is_reached_through_its_published_port_and_from_there_alone():
    init(host="localhost")
    server = services_of("fed/server")["server"]
    assert "--listen 0.0.0.0" in " ".join(server["command"])
    assert server["ports"] == ["127.0.0.1:9092:9092"]
    assert services_of("fed/sites/a")["node"]["network_mode"] == "host"


def test_every_bundle_is_a_compose_project_of_its_own():
    init(sites="ü,ö,a.b,a-b,server,North")
    names = [yaml.safe_load(p.read_text())["name"] for p in Path("fed").rglob("compose.yaml")]
    assert len(set(names)) == 7
    assert "frugalfed-north" in names  # as in 0.1.0
    assert all(re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name) for name in names)


def run_unit(unit, **variables):
    """Its command as systemd would start it: the program's arguments, and its proxy."""
    (line,) = re.findall(r"ExecStart=(.*)", Path(unit).read_text())
    Path("program").write_text('#!/bin/sh\nprintf "%s\\n" "$https_proxy" "$@"')
    Path("program").chmod(0o700)
    command = shlex.split(line.replace("$$", "$").replace(systemd.PROGRAM, "./program"))
    assert "${PROXY}" not in line  # systemd would put it in the command line
    proxy, *arguments = subprocess.check_output(command, env=variables, text=True).splitlines()
    return arguments, proxy


def test_the_units_give_commands_that_exist_and_keep_the_proxy_out_of_them():
    init("--port", "443")
    called = []
    for unit in ("fed/server/frugalfed-server.service", "fed/sites/a/frugalfed-site.service"):
        sites = {"SITE": "my site", "MORE_SITES": "eye lung"}
        arguments, proxy = run_unit(unit, **sites, PROXY="http://me:secret@proxy:3128")
        assert proxy == "http://me:secret@proxy:3128"
        called.append(main._parser().parse_args(arguments))
    server, site = called
    assert (server.folder, site.bundle) == (Path(), Path())
    assert [*map(str, site.sites)] == ["my site", "eye", "lung"]
    assert not site.proxy
    assert "CAP_NET_BIND_SERVICE" in Path("fed/server/frugalfed-server.service").read_text()


def test_the_units_write_private_files_wake_the_gpu_and_find_the_hubs_token():
    init(sites="a")
    units = {path.name: path.read_text() for path in Path("fed").rglob("*.service")}
    assert ["\nUMask=0077\n" in text for text in units.values()] == [True] * 3
    assert "ExecStartPre=-+/usr/bin/nvidia-modprobe" in units["frugalfed-site.service"]
    assert "HF_TOKEN_PATH=/srv/frugalfed/.cache/" in units["frugalfed-server.service"]
    assert services_of("fed/server")["server"]["env_file"] == [".env"]


@pytest.mark.parametrize("host", ["https://fed.example.org", "fed.example.org:443", "[::1]:443"])
def test_a_host_with_a_scheme_or_a_port_gets_the_fix(host):
    assert "--host fed.example.org --port 443" in init(host=host, status=2)


def test_an_address_in_brackets_is_the_address():
    init(host="[::1]")
    assert Record.of(Path("fed")).address == "[::1]:9092"


@pytest.mark.parametrize("flags", [[], ["--insecure"]])
def test_a_server_that_speaks_http_is_named_as_a_later_flower(flags):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        init("--port", server.server_port, *flags, host="127.0.0.1")
        if not flags:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            context.load_cert_chain("fed/server/server.pem")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()
        bundle = Path("fed/sites/a")
        key = ec.generate_private_key(ec.SECP384R1())
        with (
            Fleet(bundle, read_site_bundle(bundle), key) as fleet,
            pytest.raises(Disconnected, match=r"Flower 1\.40 or later"),
        ):
            fleet.join()


def test_upgrading_a_folder_of_the_first_release_keeps_its_record_and_settings():
    with tarfile.open(ROOT / "tests/released/0.1.0.tar.xz") as archive:
        archive.extractall(members=[m for m in archive if "/fed/" in m.name], filter="data")
    Path("fed/sites/north/.env").write_text("SITE=/data/north\n")
    before = contents()
    assert "north/compose.yaml" in cli("federation", "upgrade", "fed/sites/north")
    assert "server/frugalfed-server.service" in cli("federation", "upgrade", "fed")
    after = contents()
    for path, data in before.items():
        replaced = path.name.startswith("compose")
        assert after[Path(f"{path}.old") if replaced else path] == data
        assert not replaced or f":{version('frugalfed')}".encode() in after[path]
    assert "up to date" in cli("federation", "upgrade", "fed")
    assert contents() == after


def test_upgrading_certifies_the_sites_for_secure_sums():
    init()
    Path("fed/sites/a/site.crt").unlink()
    assert "a/site.crt" in cli("federation", "upgrade", "fed")
    assert Path("fed/sites/a/site.crt").exists()


@pytest.mark.parametrize("name", ["site.key", "ca.crt"])
def test_a_damaged_bundle_is_named(name):
    init(host="localhost")
    Path("fed/sites/a", name).write_text("cut short")
    shown = cli("site", "node", "--bundle", "fed/sites/a", "--socket", "socket", status=2)
    assert f"{name} is damaged" in shown
