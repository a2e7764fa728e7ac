"""A federation's folder: its authority, and one bundle per machine with only its own secrets."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from frugalfed.core.errors import InputError, choices
from frugalfed.core.settings import validated
from frugalfed.deploy import certificates, services
from frugalfed.protocol.membership import (
    HOST_PATTERN,
    RECORD_FILE,
    Record,
    SiteBundle,
    read_versioned,
    server_bundle,
)

BUNDLE_FILE = "bundle.yaml"


def read_site_bundle(folder: Path) -> SiteBundle:
    if not (folder / BUNDLE_FILE).is_file():
        raise InputError(
            f"{folder} has no {BUNDLE_FILE}. Give --bundle the folder from the operator."
        )
    bundle = read_versioned(SiteBundle, folder / BUNDLE_FILE)
    for name in () if bundle.insecure else ("ca.crt", "site.key"):
        if not (folder / name).is_file():
            raise InputError(f"{folder / name} is missing. Ask the operator for the bundle again.")
    return bundle


def init(folder: Path, host: str, port: int, sites: Sequence[str], insecure: bool) -> None:
    """Doing so again with the same arguments changes nothing."""
    host = _bare_host(host)
    values = {"host": host, "port": port, "insecure": insecure, "sites": dict.fromkeys(sites, "")}
    record, server = validated(Record, values), folder / "server"
    if len({name.casefold() for name in sites}) < len(sites):
        raise InputError("--sites names a site twice. Give each a name of its own.")
    if (server / RECORD_FILE).exists():
        old = Record.of(server)
        if (old.address, old.insecure, set(old.sites)) == (record.address, insecure, set(sites)):
            return
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Choose another folder, or use `federation add`.")
    if not insecure:
        certificates.make_authority(folder / "authority")
        certificates.certify_server(folder / "authority", server, host)
        shutil.copy(folder / "authority" / "ca.crt", server)
    services.write_for_server(server, record)
    keys = {name: _make_site_bundle(folder, record, name) for name in sites}
    record.model_copy(update={"sites": keys}).write(server / RECORD_FILE)


def add(folder: Path, name: str) -> None:
    record = _whole(folder)
    validated(Record, record.model_dump() | {"sites": {name: ""}})
    if name.casefold() in map(str.casefold, record.sites):
        raise InputError(f"{name} is a site already. For a new key, revoke it first.")
    sites = record.sites | {name: _make_site_bundle(folder, record, name)}
    record.model_copy(update={"sites": sites}).write(server_bundle(folder) / RECORD_FILE)


def revoke(folder: Path, name: str) -> None:
    """This needs no secret, so it also works on the server's bundle alone."""
    record = Record.of(folder)
    if name not in record.sites:
        raise InputError(f"{name} is no site of {folder}. {choices(name, record.sites)}")
    sites = {each: key for each, key in record.sites.items() if each != name}
    changes = {"sites": sites, "revoked": record.revoked | {record.sites[name]: name}}
    record.model_copy(update=changes).write(server_bundle(folder) / RECORD_FILE)


def renew(folder: Path) -> None:
    record = _whole(folder)
    if record.insecure:
        raise InputError(f"{folder} is insecure, and has no certificate. Make a new federation.")
    certificates.certify_server(folder / "authority", server_bundle(folder), record.host)


def upgrade(folder: Path) -> list[Path]:
    """Give a federation's folder, or one bundle, this release's services. Return what changed."""
    changed, sites = [], [folder]
    if not (folder / BUNDLE_FILE).is_file():
        changed = services.write_for_server(server_bundle(folder), Record.of(folder))
        sites = [path.parent for path in sorted(folder.glob(f"sites/*/{BUNDLE_FILE}"))]
        changed += _certify_sites(folder)
    for site in sites:
        bundle = read_versioned(SiteBundle, site / BUNDLE_FILE)
        changed += services.write_for_site(site, bundle, bundle.site)
    return changed


def _bare_host(host: str) -> str:
    """`--host` as a certificate names it. An IPv6 address may come in brackets."""
    bare = host[1:-1] if host.startswith("[") and host.endswith("]") else host
    if not re.fullmatch(HOST_PATTERN, bare):
        raise InputError(
            f"--host {host} is not a name or an address. Give it with no scheme, port or path, "
            "as in `--host fed.example.org --port 443`."
        )
    return bare


def _certify_sites(folder: Path) -> list[Path]:
    """Write each `site.crt` that is missing, from the record, where the authority is at hand."""
    if not (folder / "authority" / "ca.key").is_file():
        return []
    written = []
    for name, public_key in Record.of(folder).sites.items():
        file = folder / "sites" / name / "site.crt"
        if not file.is_file():
            certificates.certify_site(folder / "authority", file, name, public_key)
            written.append(file)
    return written


def _whole(folder: Path) -> Record:
    record = Record.of(folder)
    if not (folder / "server").is_dir() or not (record.insecure or (folder / "authority").is_dir()):
        raise InputError(f"{folder} is only a bundle. Give the folder that `federation init` made.")
    return record


def _make_site_bundle(folder: Path, record: Record, name: str) -> str:
    bundle = folder / "sites" / name
    endpoint = SiteBundle(host=record.host, port=record.port, insecure=record.insecure, site=name)
    endpoint.write(bundle / BUNDLE_FILE)
    services.write_for_site(bundle, endpoint, name)
    if record.insecure:
        return ""
    shutil.copy(folder / "authority" / "ca.crt", bundle)
    public = certificates.make_site_key(bundle / "site.key")
    certificates.certify_site(folder / "authority", bundle / "site.crt", name, public)
    return public
