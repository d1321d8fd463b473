"""Several hosts on one machine, for MPI jobs that must talk over a network.

    with Hosts(4, delay=0.001) as hosts:
        command, environment = hosts.mpirun(fgc.job_environment())
        subprocess.run([*command, fgc.program, "train", ...], env=environment)

A host has its own network namespace and host name, and shares the machine's files and cores. Its one link goes to a
switch in a further namespace, so nothing here can reach or change the machine's own network. The namespaces have no
names: each is held by a process that ends with this one.
"""

import contextlib
import functools
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

from support.harness import MPI_SETTINGS, MPIRUN

LINK = "eth0"
MTU = 65000  # The relay's cost is mostly for each frame, and a TAP device takes frames of up to 64 KiB.
MOST_HOSTS = 254  # A host's number is the last byte of its addresses.


class Traffic(NamedTuple):
    """The bytes that have crossed a host's link, with their headers."""

    received: int
    sent: int


def _program(name: str) -> str:
    """`ip` is often in a folder that a test's PATH leaves out."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")
    if path is None:
        raise FileNotFoundError(f"hosts need the program `{name}`")
    return path


def _inside(pid: int) -> list[str]:
    return [_program("nsenter"), f"--target={pid}", "--net", "--uts"]


def _configure(pid: int, *lines: str) -> None:
    command = [*_inside(pid), _program("ip"), "-batch", "-"]
    done = subprocess.run(command, input="\n".join(lines) + "\n", capture_output=True, text=True, timeout=30)
    if done.returncode:
        raise OSError(f"`ip` could not set up a host: {done.stderr.strip()}")


def _hardware_address(host: int) -> str:
    return f"02:00:00:00:00:{host + 1:02x}"


def _members(namespace: int) -> list[int]:
    """The live processes in the network namespace that this descriptor is open on."""
    found, identity = [], os.fstat(namespace)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(f"/proc/{pid}/ns/net"), identity):
                found.append(int(pid))
    return found


def _empty(namespace: int) -> None:
    """A namespace lasts as long as any process in it, and a failed job leaves its daemons behind."""
    while members := _members(namespace):
        for pid in members:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)


class Hosts:
    """Hosts numbered from 0. A packet takes `delay` seconds from any one to any other."""

    def __init__(self, count: int, delay: float = 0.0) -> None:
        if not 1 <= count <= MOST_HOSTS or delay < 0:
            raise ValueError(f"there can be 1 to {MOST_HOSTS} hosts, and the delay cannot be negative")
        self.delay = delay
        self.names = [f"host{host}" for host in range(count)]
        self.addresses = [f"192.0.2.{host + 1}" for host in range(count)]  # RFC 5737 gives these to no real host.

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hosts")))
            self._namespaces: dict[int, int] = {}
            name_and_wait = 'echo "$0" > /proc/sys/kernel/hostname && echo && read _'
            self._holders = [self._hold(stack, "sh", "-c", name_and_wait, name) for name in self.names]
            (self._join_by_relay if self.delay else self._join_by_bridge)(stack)
            for host in range(len(self.names)):
                self._bring_up(host)
            self._write_agent()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *failure: object) -> None:
        # mpirun goes first. If it saw a daemon die, it could end with a status of 0.
        with self._cleanup:
            _empty(self._namespaces[self._holders[0]])

    def inside(self, host: int) -> list[str]:
        """The words to put before a command, to run it on a host. The command keeps the process id."""
        return _inside(self._holders[host])

    def mpirun(self, environment: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        """The words to put before a command to run rank i of it on host i, and the environment that they need."""
        if not MPIRUN:
            raise FileNotFoundError("FGC_MPIRUN names no mpirun")
        # Every host would bind its rank to the same core.
        placement = ["--host", ",".join(self.names), "-n", str(len(self.names)), "--bind-to", "none"]
        settings = {
            "OMPI_MCA_btl": "self,tcp",
            "OMPI_MCA_btl_tcp_if_include": LINK,
            "PRTE_MCA_plm_ssh_agent": str(self._folder / "agent"),
            "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
            "PRTE_MCA_prte_tmpdir_base": str(self._folder),  # So that a killed job's files go with the hosts.
        }
        return [*self.inside(0), MPIRUN, *placement], {**environment, **MPI_SETTINGS, **settings}

    def traffic(self) -> list[Traffic]:
        """Each host's counters, since it was made."""

        def read(pid: int) -> Traffic:
            counters = Path(f"/proc/{pid}/net/dev").read_text().partition(f"{LINK}:")[2].split()
            return Traffic(received=int(counters[0]), sent=int(counters[8]))

        return [read(pid) for pid in self._holders]

    def processes(self, host: int) -> list[int]:
        """The ids of what runs on a host: its rank, and mpirun or its daemon."""
        holder = self._holders[host]
        return [pid for pid in _members(self._namespaces[holder]) if pid != holder]

    def _hold(self, stack: contextlib.ExitStack, *command: str) -> int:
        """Makes namespaces for a command that prints a line when it is ready, and ends when its input closes."""
        words = [_program("unshare"), "--net", "--uts", *command]
        pipes = subprocess.PIPE
        holder = stack.enter_context(subprocess.Popen(words, stdin=pipes, stdout=pipes, stderr=pipes, text=True))
        if not holder.stdout or not holder.stdout.readline():
            raise OSError(f"could not make a namespace: {holder.communicate()[1].strip()}")
        # While this is open, no other namespace can be given the same identity.
        namespace = self._namespaces[holder.pid] = os.open(f"/proc/{holder.pid}/ns/net", os.O_RDONLY)
        stack.callback(os.close, namespace)
        if os.path.samestat(os.fstat(namespace), os.stat("/proc/self/ns/net")):
            raise OSError("`unshare` made no network namespace")
        stack.callback(_empty, namespace)
        return holder.pid

    def _join_by_bridge(self, stack: contextlib.ExitStack) -> None:
        switch = self._hold(stack, "sh", "-c", "echo && read _")
        lines = ["link add switch type bridge mcast_snooping 0", "link set switch addrgenmode none"]
        for host, pid in enumerate(self._holders):
            lines += [
                f"link add port{host} mtu {MTU} type veth peer name {LINK} netns {pid}",
                f"link set port{host} addrgenmode none",
                f"link set port{host} master switch up",
            ]
        _configure(switch, *lines, "link set switch up")

    def _join_by_relay(self, stack: contextlib.ExitStack) -> None:
        relay = str(Path(__file__).with_name("relay.py"))
        switch = self._hold(stack, sys.executable, "-I", relay, str(len(self.names)), str(self.delay))
        _configure(switch, *(f"link set port{host} netns {pid} name {LINK}" for host, pid in enumerate(self._holders)))

    def _bring_up(self, host: int) -> None:
        """With no IPv6 address and no need for ARP, an idle link is silent, and a first packet waits no longer."""
        others = [(other, address) for other, address in enumerate(self.addresses) if other != host]
        _configure(
            self._holders[host],
            "link set lo up",
            f"link set {LINK} address {_hardware_address(host)} mtu {MTU} addrgenmode none",
            f"address add {self.addresses[host]}/24 dev {LINK}",
            f"link set {LINK} up",
            *(f"neighbor add {address} lladdr {_hardware_address(other)} dev {LINK}" for other, address in others),
        )

    def _write_agent(self) -> None:
        """mpirun calls this as it would ssh: with a host's name, and then words for that host's shell."""
        cases = [f'{name}) exec {shlex.join(self.inside(host))} sh -c "$*";;' for host, name in enumerate(self.names)]
        lines = ["#!/bin/sh", "host=$1", "shift", "case $host in", *cases, "esac", 'echo "no host $host" >&2', "exit 1"]
        agent = self._folder / "agent"
        agent.write_text("\n".join(lines) + "\n")
        agent.chmod(0o755)


@functools.cache
def can_make_hosts() -> bool:
    """It takes root, `ip`, util-linux, and a kernel with veth, bridges and TAP. A container's root may be refused."""
    if os.geteuid() != 0:
        return False
    try:
        with Hosts(1), Hosts(1, delay=0.001):
            return True
    except OSError:
        return False
