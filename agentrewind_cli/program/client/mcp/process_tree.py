"""A server's process and its descendants. A launcher such as `npx` passes no signal on, so all of them must be ended.

They stay in the wrapper's process group, which the client and the terminal may signal. So they are found by their
parents. As a script, this file ends them if the wrapper is killed. It imports only the standard library.
"""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterable

RELEASE_INPUT, DONE = "release", "done"
"""What the wrapper may tell the script. Any other line names a member."""

Member = str
"""A process's id and the time of its start, since an id may be used again."""


def tree_of(pid: int) -> set[Member]:
    return living(member for member in _parents() if _pid(member) == pid)


def living(members: Iterable[Member]) -> set[Member]:
    """Those that still run, and their descendants."""
    parents = _parents()
    found = new = parents.keys() & set(members)
    while new:
        pids = set(map(_pid, new))
        new = {member for member, parent in parents.items() if parent in pids} - found
        found = found | new
    return found


def send(number: int, members: Iterable[Member]) -> None:
    for member in members:
        with contextlib.suppress(OSError):
            os.kill(_pid(member), number)


def _pid(member: Member) -> int:
    return int(member.partition(" ")[0])


def _parents() -> dict[Member, int]:
    """The id of the parent of each process that runs. On Windows, no process is seen."""
    rows: list[list[str]] = []
    if sys.platform == "linux":
        for pid in filter(str.isdecimal, os.listdir("/proc") if os.path.isdir("/proc") else ()):
            with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", encoding="latin-1") as stat:
                fields = stat.read().rpartition(") ")[2].split()
                rows.append([pid, fields[1], fields[0], fields[19]])
    elif sys.platform != "win32":
        with contextlib.suppress(OSError):
            command = ["/bin/ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "stat=", "-o", "lstart="]
            listed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env={}, check=False)
            rows = [line.split() for line in listed.stdout.decode("latin-1").splitlines()]
    return {" ".join([pid, *start]): int(parent) for pid, parent, state, *start in rows if not state.startswith("Z")}


def _watch(pid: int) -> None:
    """Kills the tree if the input ends without `DONE`."""
    members = tree_of(pid)
    for line in map(str.strip, sys.stdin):
        if line == DONE:
            return
        if line == RELEASE_INPUT:
            members = living(members)
            os.dup2(2, 1)
        else:
            members.add(line)
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], check=False)
    else:
        stopped: set[Member] = set()
        for _ in range(10):  # A stopped process starts no other, and keeps its children.
            if not (running := living(members | stopped) - stopped):
                break
            send(signal.SIGSTOP, running)
            stopped |= running
        send(signal.SIGKILL, stopped)


if __name__ == "__main__":
    _watch(int(sys.argv[1]))
