"""Watches every address that a run tries, with strace."""

import ipaddress
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from federations import RUN, make_sites
from kit import COMMAND, TINY, summary_of

from frugalfed.deploy.child import environment

pytestmark = pytest.mark.processes
FRUGALFED = shlex.join(COMMAND)
SIMULATE = f"{FRUGALFED} simulate {shlex.join(TINY)} cycles=1 engine.workers=2 run_dir=run"
DEPLOY = f"""
{FRUGALFED} federation init fed --host 127.0.0.1 --sites east
{FRUGALFED} federation start fed > server.log 2>&1 & server=$!
{FRUGALFED} site start east --bundle fed/sites/east & site=$!
until grep -q Serving server.log; do sleep 1; done
{FRUGALFED} submit superlink=fed {shlex.join(RUN)} query=none rounds=0 run_dir=run
kill $site; wait $site; kill $server; wait
"""


def addresses(script):
    """Those of connections and datagrams. Looking up a name shows as port 53."""
    if subprocess.run(["unshare", "--net", "true"]).returncode:
        pytest.skip("needs a network namespace")
    trace = "strace -f --seccomp-bpf -qq -e trace=connect,sendto,sendmsg,sendmmsg -o trace"
    command = f"ip link set lo up && {trace} sh -c {shlex.quote(script)}"
    # The product must turn these off by itself.
    variables = {k: v for k, v in environment().items() if not re.search("TELEM|UPDATE|USAGE", k)}
    subprocess.run(
        ["unshare", "--net", "sh", "-c", command], env=variables, check=True, timeout=500
    )
    found = re.findall(r'_port=htons\((\d+)\)[^"}]*"([^"]+)"', Path("trace").read_text())
    return {(host.removeprefix("::ffff:"), int(port)) for port, host in found}


def outside(tried):
    parsed = ((ipaddress.ip_address(host), port) for host, port in tried)
    return [
        (ip, port) for ip, port in parsed if port == 53 or not (ip.is_loopback or ip.is_unspecified)
    ]


def test_the_watch_can_fail():
    assert outside({("127.0.0.53", 53)})
    assert outside({("192.0.2.1", 443)})
    assert addresses("bash -c ': > /dev/tcp/127.0.0.1/9'; true") == {("127.0.0.1", 9)}


@pytest.mark.parametrize(
    "script", [SIMULATE, f"{SIMULATE} engine=ray", DEPLOY], ids=["local", "ray", "deployed"]
)
def test_a_run_tries_no_outside_address(script):
    make_sites(["east"], labelled=True)
    assert not outside(addresses(script))
    assert summary_of("run")["status"] == "finished"
