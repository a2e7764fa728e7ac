"""The systemd units of the bundles, for machines without Docker."""

from frugalfed.protocol.membership import Endpoint

PROGRAM, BUNDLE = "/opt/frugalfed/bin/frugalfed", "/srv/frugalfed/bundle"
FIRST_UNPRIVILEGED_PORT = 1024


def for_server(endpoint: Endpoint) -> dict[str, bytes]:
    more = [f"Environment=XDG_CACHE_HOME={BUNDLE}/state/cache"]
    if endpoint.port < FIRST_UNPRIVILEGED_PORT:
        more.append("AmbientCapabilities=CAP_NET_BIND_SERVICE")
    command = f"/usr/bin/env https_proxy=${{PROXY}} {PROGRAM} federation start ."
    return {"frugalfed-server.service": _unit("server", command, *more)}


def for_site() -> dict[str, bytes]:
    return {
        "frugalfed-site.service": _unit(
            "site", f"{PROGRAM} site start ${{SITE}} --bundle . --proxy=${{PROXY}}"
        ),
        "frugalfed-page.service": _unit("labelling page", f"{PROGRAM} site label ${{SITE}}"),
    }


def _unit(what: str, command: str, *more: str) -> bytes:
    lines = [
        f"# Expects this bundle at {BUNDLE}, owned by the user frugalfed, and {PROGRAM}.",
        "[Unit]",
        f"Description=frugalfed {what}",
        "Wants=network-online.target",
        "After=network-online.target remote-fs.target",
        "StartLimitIntervalSec=0",
        "",
        "[Service]",
        "User=frugalfed",
        f"WorkingDirectory={BUNDLE}",
        f"EnvironmentFile={BUNDLE}/.env",
        "Environment=PYTHONUNBUFFERED=1 PYTHONUTF8=1",
        *more,
        f"ExecStart={command}",
        "Restart=always",
        "RestartSec=5",
        "KillMode=mixed",  # it ends its own children, in order
        "NoNewPrivileges=true",
        "PrivateTmp=true",
        "ProtectSystem=full",
        "",
        "[Install]",
        "WantedBy=multi-user.target",
    ]
    return "".join(f"{line}\n" for line in lines).encode()
