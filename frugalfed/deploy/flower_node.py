"""Every use of Flower's commands and private parts at a site."""

import json
import os
from pathlib import Path

import grpc
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.client.grpc_rere_client.node_auth_client_interceptor import NodeAuthClientInterceptor
from flwr.proto.fleet_pb2 import ActivateNodeRequest, PullMessagesRequest
from flwr.proto.fleet_pb2_grpc import FleetStub
from flwr.supercore.primitives.asymmetric import public_key_to_bytes

from frugalfed.client.app import SOCKET_KEY
from frugalfed.deploy.bundles import SiteBundle

PROBE_SECONDS = 10
_CLOCK = "Set this machine's clock, for example with `timedatectl set-ntp true`."
# What gRPC says, and what that means. The first that fits is taken.
_CAUSES = (
    ("invalid node id", None),  # the probe is no node, so this is as far as it can get
    (
        "invalid timestamp",
        f"The clocks differ: the server takes at most 5 seconds fast or 5 minutes slow. {_CLOCK}",
    ),
    ("not yet valid", f"The server's certificate seems to come from the future. {_CLOCK}"),
    (
        "has expired",
        "The server's certificate has expired. If this machine's date is right, ask the operator "
        "to run `frugalfed federation renew`.",
    ),
    (
        "certificate_verify_failed",
        "The server's certificate is not signed by this bundle's ca.crt. The bundle is another "
        "federation's, or a proxy inspects TLS and must exempt {address}.",
    ),
    (
        "verification",
        "The server's certificate is not for {address}. Restore `host` in bundle.yaml.",
    ),
    (
        "",
        "Cannot reach {address}. Check that the server runs, and that this machine may open "
        "outgoing connections to that port; behind an HTTP proxy, add --proxy URL. ({detail})",
    ),
)


def node_command(
    folder: Path, bundle: SiteBundle, socket: Path, port: int
) -> list[str | Path | int]:
    secure = (
        "--root-certificates",
        folder / "ca.crt",
        "--auth-supernode-private-key",
        folder / "site.key",
    )
    return [
        *("flower-supernode", "--superlink", bundle.address, "--port", port),
        *("--node-config", f"{SOCKET_KEY}={json.dumps(str(socket), ensure_ascii=False)}"),
        *(["--insecure"] if bundle.insecure else secure),
    ]


def diagnose(folder: Path, bundle: SiteBundle) -> str | None:
    """Why no SuperNode could connect now, if so. A SuperNode itself mostly ends without saying."""
    key = ec.generate_private_key(ec.SECP384R1())
    detail = _refusal(folder, bundle, key, PullMessagesRequest())
    if not detail:
        return None
    cause = next(cause for sign, cause in _CAUSES if sign in detail.lower())
    return cause and cause.format(address=bundle.address, detail=detail.rpartition(": ")[2])


def is_ending(line: str) -> bool:
    """Whether a SuperNode that prints this is past serving. It can then hang on its way out."""
    return "SuperNode terminated" in line or "sys.exit(flower_supernode())" in line


def explain_exit(output: str, folder: Path, bundle: SiteBundle) -> str | None:
    """Why a SuperNode that did reach the server was turned away."""
    if "Failed to activate" not in output:
        return None
    # Flower gives one answer for both causes. But it looks up the key before it checks the rest
    # of a request, so a request that cannot succeed tells them apart and changes nothing.
    key = _site_key(folder)
    impossible = ActivateNodeRequest(public_key=public_key_to_bytes(key.public_key()))
    if "heartbeat" not in _refusal(folder, bundle, key, impossible).lower():
        return (
            f"The server does not know the key of {bundle.site}: it was revoked, or never added. "
            "Ask the operator for a new bundle."
        )
    return (
        f"The server still has {bundle.site} as connected. After a crash that passes within a "
        "minute; otherwise another machine is using this bundle."
    )


def _site_key(folder: Path) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_ssh_private_key((folder / "site.key").read_bytes(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)  # the SuperNode has just used it
    return key


def _refusal(
    folder: Path,
    bundle: SiteBundle,
    key: ec.EllipticCurvePrivateKey,
    request: ActivateNodeRequest | PullMessagesRequest,
) -> str:
    """What gRPC or the server says against that request."""
    fresh = [("grpc.use_local_subchannel_pool", 1)]  # or gRPC would replay the last failure
    if bundle.insecure:
        channel = grpc.insecure_channel(bundle.address, fresh)
    else:
        trust = grpc.ssl_channel_credentials((folder / "ca.crt").read_bytes())
        channel = grpc.secure_channel(bundle.address, trust, fresh)
    with channel:
        signer = NodeAuthClientInterceptor(key, key.public_key())
        fleet = FleetStub(grpc.intercept_channel(channel, signer))
        call = (
            fleet.ActivateNode if isinstance(request, ActivateNodeRequest) else fleet.PullMessages
        )
        try:
            call(request, timeout=PROBE_SECONDS)
        except grpc.RpcError as error:
            return str(error.details())
    return ""


def use_proxy(url: str | None) -> None:
    """gRPC reads this, here and in the SuperNode."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if url is not None:
        os.environ["grpc_proxy"] = url  # noqa: SIM112 (gRPC reads it in lower case)
