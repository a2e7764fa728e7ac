"""The demo federation's own commands, watched for any contact with another host."""

import socket
from pathlib import Path

import pytest
import yaml
from kit import ROOT, summary_of
from tracing import addresses, outside

pytestmark = pytest.mark.processes


def test_the_watch_can_fail():
    assert outside({("127.0.0.53", 53)})
    assert outside({("192.0.2.1", 443)})
    with socket.create_server(("127.0.0.1", 0)) as own:
        port = own.getsockname()[1]
        assert addresses(f"bash -c ': > /dev/tcp/127.0.0.1/{port}' || true") == {
            ("127.0.0.1", port)
        }


def test_the_demo_federation_learns_and_tries_no_outside_address():
    text = (ROOT / "docker/demo.compose.yaml").read_text()
    # Compose would give the server's container that name.
    services = yaml.safe_load(text.replace("--host server", "--host 127.0.0.1"))["services"]
    first, last = (services.pop(name)["command"] for name in ("init", "submit"))
    healthy = " ".join(services["server"]["healthcheck"]["test"][1:])
    script = [
        first,
        "trap 'kill $started; wait' EXIT",
        *(f'{each["command"]} & started="$! $started"' for each in services.values()),
        f"until {healthy}; do sleep 1; done",
        last,
    ]
    tried = addresses("\n".join(script))
    assert ("127.0.0.1", 9092) in tried
    assert not outside(tried)
    (run,) = Path("runs").iterdir()
    assert summary_of(run)["accuracy"] > 0.8
