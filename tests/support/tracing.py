"""Watches every address that a command and its children try, with strace."""

import ipaddress
import re
import shlex
import subprocess
from pathlib import Path

import needs

from frugalfed.flower.commands import environment

DNS_PORT = 53


def addresses(script):
    """Those of a shell script's connections and datagrams; with loopback only, where allowed."""
    needs.program("strace")
    trace = "strace -f --seccomp-bpf -qq -e trace=connect,sendto,sendmsg,sendmmsg -o trace"
    command = ["sh", "-c", f"{trace} sh -ec {shlex.quote(script)}"]
    if not subprocess.run("unshare --net ip link", shell=True, capture_output=True).returncode:
        command = ["unshare", "--net", "sh", "-c", f"ip link set lo up && {command[-1]}"]
    # The product must turn these off by itself.
    variables = {k: v for k, v in environment().items() if not re.search("TELEM|UPDATE|USAGE", k)}
    subprocess.run(command, env=variables, check=True, timeout=600)
    found = re.findall(r'_port=htons\((\d+)\)[^"}]*"([^"]+)"', Path("trace").read_text())
    return {(host.removeprefix("::ffff:"), int(port)) for port, host in found}


def outside(tried):
    """Looking up a name counts, even at a resolver on this machine."""
    parsed = ((ipaddress.ip_address(host), port) for host, port in tried)
    return [
        (ip, port)
        for ip, port in parsed
        if port == DNS_PORT or not (ip.is_loopback or ip.is_unspecified)
    ]
