"""Finds out what listens on this machine, and whether the run started it."""

import contextlib
import os
import socket
import struct
import sys
import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

from agentrewind_cli import clock

Holder = Literal["run", "other", "nobody"]

_LISTENING = 10
_AF_NETLINK, _SOCK_DIAG, _BY_FAMILY, _DUMP, _DONE = 16, 4, 20, 0x301, 3
_TICK_S = 0.02
"""Start times and file times are no more exact than this."""
_LSOF_LASTS_S = 2


class Listener(NamedTuple):
    address: str
    port: int
    key: int
    """The socket's inode on Linux, and its process elsewhere."""


class _Ancestry(NamedTuple):
    parent: int
    age_s: float


def listeners(protocol: str = "tcp") -> list[Listener]:
    if not _has_proc():
        return list(_from_lsof(protocol))
    if protocol == "tcp":
        with contextlib.suppress(OSError):
            return [*_from_netlink(socket.AF_INET), *_from_netlink(socket.AF_INET6)]
    found = []
    for name, family in ((protocol, socket.AF_INET), (f"{protocol}6", socket.AF_INET6)):
        with contextlib.suppress(OSError), open(f"/proc/net/{name}", encoding="ascii") as table:
            next(table, None)
            for fields in map(str.split, table):
                if protocol == "tcp" and int(fields[3], 16) != _LISTENING:
                    break  # The listeners come first, and a busy machine has very many connections.
                digits, _, port = fields[1].partition(":")
                words = (int(digits[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(digits), 8))
                address = socket.inet_ntop(family, b"".join(words)).removeprefix("::ffff:")
                found.append(Listener(address, int(port, 16), int(fields[9])))
    return found


def reached_by(address: str, among: list[Listener]) -> list[Listener]:
    """The listeners that a connection to this address may reach. A socket for just that address comes first."""
    anywhere = ("::",) if ":" in address else ("::", "0.0.0.0")
    exact = [each for each in among if each.address == address]
    return exact or [each for each in among if each.address in anywhere]


class Owners:
    """`began` is when the run was planned, and `token` is in the variables of its processes. If the caller runs the
    program itself, then this process `is_the_program`.
    """

    def __init__(self, began: float, token: bytes, *, is_the_program: bool) -> None:
        self._began = began - _TICK_S
        self._token = token
        self._is_the_program = is_the_program
        self._known: dict[int, bool] = {}
        self._recent: dict[tuple[str, int], tuple[float, list[Listener]]] = {}

    def of_port(self, addresses: list[str], port: int, protocol: str = "tcp") -> Holder:
        at, at_port = self._recent.get((protocol, port), (0, []))
        if _has_proc() or not at_port or clock.monotonic() - at > _LSOF_LASTS_S:
            at_port = [each for each in listeners(protocol) if each.port == port]
            self._recent[protocol, port] = clock.monotonic(), at_port
        return self._holder({each.key for address in addresses for each in reached_by(address, at_port)})

    def of_abstract_socket(self, name: str) -> Holder:
        with contextlib.suppress(OSError), open("/proc/net/unix", errors="surrogateescape") as table:
            rows = [line.rstrip("\n").split(None, 7) for line in table]
            bound = (row for row in rows if row[-1].rstrip("@") == name.rstrip("@") and row[5] == "01")
            return self._holder({int(row[6]) for row in bound})
        return "nobody"

    def is_new(self, made_at: float) -> bool:
        return made_at >= self._began

    def _holder(self, keys: set[int]) -> Holder:
        if not keys:
            return "nobody"
        if unknown := keys - self._known.keys():
            processes = _processes()
            own = [pid for pid in processes if self._is_own(pid, processes)]
            held = {inode for pid in own for inode in _sockets_of(pid)} if _has_proc() else set(own)
            self._known |= {key: key in held for key in unknown}
        return "run" if all(self._known[key] for key in keys) else "other"

    def _is_own(self, pid: int, processes: dict[int, _Ancestry]) -> bool:
        """A daemon has lost its parent, and may have cleared its variables. It is then known as a new orphan."""
        now, me = clock.now(), os.getpid()
        for _ in processes:
            if pid == me or pid not in processes:
                return pid == me and self._is_the_program
            parent, age_s = processes[pid]
            is_new = self.is_new(now - age_s)
            if not (is_new or self._is_the_program):
                return False
            if parent == me or (is_new and self._token in _read(pid, "environ")):
                return True
            if parent == 1 or _read(parent, "comm") == b"systemd\n":
                return is_new and _read(pid, "cgroup") == _read(me, "cgroup")
            pid = parent
        return False


def _has_proc() -> bool:
    return os.path.exists("/proc/net/tcp")


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def _processes() -> dict[int, _Ancestry]:
    if sys.platform == "linux" and _has_proc():
        now, per_second = time.clock_gettime(time.CLOCK_BOOTTIME), os.sysconf("SC_CLK_TCK")
        pids = map(int, filter(str.isdecimal, os.listdir("/proc")))
        rows = ((pid, _read(pid, "stat").rpartition(b")")[2].split()) for pid in pids)
        return {pid: _Ancestry(int(row[1]), now - int(row[19]) / per_second) for pid, row in rows if row}
    lines = map(str.split, _output("ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "etime=").splitlines())
    return {int(pid): _Ancestry(int(parent), _seconds(age)) for pid, parent, age in lines}


def _seconds(elapsed: str) -> int:
    """`ps` writes [[DAYS-]HOURS:]MINUTES:SECONDS, and may round up."""
    parts = reversed(elapsed.replace("-", ":").split(":"))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False)) - 1


def _sockets_of(pid: int) -> Iterator[int]:
    with contextlib.suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                if (target := os.readlink(f"/proc/{pid}/fd/{name}")).startswith("socket:["):
                    yield int(target[8:-1])


def _from_netlink(family: int) -> Iterator[Listener]:
    """Asks Linux for its TCP listeners, as `ss` does. Reading /proc takes a hundred times as long."""
    with socket.socket(_AF_NETLINK, socket.SOCK_DGRAM, _SOCK_DIAG) as kernel:
        kernel.send(struct.pack("=IHH8xBB2xI48x", 72, _BY_FAMILY, _DUMP, family, socket.IPPROTO_TCP, 1 << _LISTENING))
        while data := kernel.recv(1 << 16):
            while data:
                size, kind = struct.unpack_from("=IH", data)
                if kind == _DONE and not any(data[16:20]):
                    return
                if kind != _BY_FAMILY:
                    raise OSError("This kernel does not list its sockets.")
                address = socket.inet_ntop(family, data[24 : 28 if family == socket.AF_INET else 40])
                port, inode = int.from_bytes(data[20:22], "big"), int.from_bytes(data[84:88], sys.byteorder)
                yield Listener(address.removeprefix("::ffff:"), port, inode)
                data = data[size:]


def _from_lsof(protocol: str) -> Iterator[Listener]:
    """It sees only this user's processes."""
    selection = ["-iTCP", "-sTCP:LISTEN"] if protocol == "tcp" else ["-iUDP"]
    pid, anywhere = 0, "::"
    for line in _output("lsof", "-nP", "-Fptn", *selection).splitlines():
        address, _, port = line[1:].partition("->")[0].rpartition(":")
        if line.startswith("p"):
            pid = int(line[1:])
        elif line.startswith("t"):
            anywhere = "::" if line.endswith("6") else "0.0.0.0"
        elif line.startswith("n") and port.isdecimal():
            yield Listener(anywhere if address == "*" else address.strip("[]"), int(port), pid)


def _output(*command: str) -> str:
    import subprocess

    environ = {"PATH": "/usr/sbin:/usr/bin:/bin:/usr/local/bin", "LC_ALL": "C"}
    try:
        return subprocess.run(command, capture_output=True, text=True, env=environ, stdin=subprocess.DEVNULL).stdout
    except OSError:
        return ""
