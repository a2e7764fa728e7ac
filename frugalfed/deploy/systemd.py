"""The systemd units of the bundles, for machines without Docker."""

from frugalfed.protocol.membership import Endpoint

PROGRAM = "/opt/frugalfed/bin/frugalfed"
HOME = "/srv/frugalfed"
BUNDLE = f"{HOME}/bundle"
FIRST_UNPRIVILEGED_PORT = 1024
# NoNewPrivileges stops NVIDIA's library from making its device files after a boot, so root does
# that first ("+"). On a machine without the driver these fail, which is ignored ("-").
WAKE_GPU = (
    "ExecStartPre=-+/usr/bin/nvidia-smi --list-gpus",
    "ExecStartPre=-+/usr/bin/nvidia-modprobe -u -c 0",
)


def for_server(endpoint: Endpoint) -> dict[str, bytes]:
    more = [
        f"Environment=XDG_CACHE_HOME={BUNDLE}/state/cache",
        f"Environment=HF_TOKEN_PATH={HOME}/.cache/huggingface/token",  # where a login puts it
        *WAKE_GPU,
    ]
    if endpoint.port < FIRST_UNPRIVILEGED_PORT:
        more.append("AmbientCapabilities=CAP_NET_BIND_SERVICE")
    return {"frugalfed-server.service": _unit("server", _by_proxy("federation start ."), *more)}


def for_site() -> dict[str, bytes]:
    start = _by_proxy('site start "$$SITE" $$MORE_SITES --bundle .')
    return {
        "frugalfed-site.service": _unit("site", start, *WAKE_GPU),
        "frugalfed-page.service": _unit("labelling page", f"{PROGRAM} site label ${{SITE}}"),
    }


def _by_proxy(arguments: str) -> str:
    """The proxy's address may hold a password, so it stays out of the command line."""
    return f"/bin/sh -c 'https_proxy=$$PROXY exec {PROGRAM} {arguments}'"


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
        "UMask=0077",
        "NoNewPrivileges=true",
        "PrivateTmp=true",
        "ProtectSystem=full",
        "",
        "[Install]",
        "WantedBy=multi-user.target",
    ]
    return "".join(f"{line}\n" for line in lines).encode()
