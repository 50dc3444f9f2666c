"""The first process in a sandbox. It starts the program, and when it ends the kernel ends every other process there.

It runs as a script, without site-packages, and imports as little as it can, because every re-run waits for it.
Its standard input is a socket to control.py. Each message there is a letter and a number:

    s FAMILY    Send back a new socket. The answer's number is 0 or an errno.
    p 0         Start the program. The message carries a file with the orders, a pipe, and the program's three streams.
                Each time that the program stops or ends, its wait status is written to the pipe as a line.
    k SIGNAL    Pass the signal on.
    g SIGNAL    Pass it on if the program has left our process group, which has got it.

When that socket closes, the run is over. All signals are blocked from the start, so the terminal's do not disturb it.
"""

import _socket
import errno
import marshal
import os
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any, NoReturn
else:
    import _signal as signal

assert sys.platform == "linux"

_KILLED = 128 + 9
_GRACE_S = 0.25
"""What the program leaves running gets this long to finish, as the `tee` in `exec > >(tee log)` must."""


def main() -> "NoReturn":
    control = _socket.socket(fileno=0)
    ended, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda number, frame: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
    waiting = select.poll()
    waiting.register(0, select.POLLIN)
    waiting.register(ended, select.POLLIN)
    control.send(b"r0")
    program, is_leader, status, deadline = 0, False, _KILLED, None
    report = -1
    while deadline is None or time.monotonic() < deadline:
        for descriptor, _ in waiting.poll(None if deadline is None else max(0, deadline - time.monotonic()) * 1000):
            if descriptor == ended:
                os.read(ended, 4096)
                statuses, is_alone = _reap()
                if program in statuses and deadline is None:
                    _tell(report, statuses[program])
                    if not os.WIFSTOPPED(statuses[program]):
                        code = os.waitstatus_to_exitcode(statuses[program])
                        status, deadline = code if code >= 0 else 128 - code, time.monotonic() + _GRACE_S
                if is_alone and deadline is not None:
                    os._exit(status)
                continue
            message, attached, _, _ = control.recvmsg(64, _socket.CMSG_SPACE(20), _socket.MSG_CMSG_CLOEXEC)
            if not message:
                os._exit(status)
            if message.startswith(b"s"):
                _send_socket(control, int(message[1:]))
            elif message.startswith(b"p"):
                orders, report, *streams = memoryview(attached[0][2]).cast("i")
                os.set_blocking(report, False)
                program, is_leader = _start(control, orders, *streams)
            elif program and deadline is None and (message.startswith(b"k") or os.getpgid(program) != os.getpgrp()):
                os.kill(-program if is_leader else program, int(message[1:]))
    os._exit(status)


def _tell(report: int, status: int) -> None:
    try:  # noqa: SIM105
        os.write(report, b"%d\n" % status)
    except OSError:  # Under a time limit, nobody reads it until the end.
        pass


def _reap() -> tuple[dict[int, int], bool]:
    """Returns the wait statuses of the processes that have ended or stopped, and whether none is left."""
    statuses = {}
    try:
        while (found := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
            statuses[found[0]] = found[1]
    except ChildProcessError:
        return statuses, True
    return statuses, False


def _send_socket(control: _socket.socket, family: int) -> None:
    try:
        new = _socket.socket(family)
    except OSError as error:
        control.send(b"s%d" % (error.errno or 1))
        return
    control.sendmsg([b"s0"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, new.fileno().to_bytes(4, sys.byteorder))])
    new.close()


def _start(control: _socket.socket, file: int, *streams: int) -> tuple[int, bool]:
    with open(file, "rb") as source:
        orders = marshal.loads(source.read())
    for action, path, argument in orders["chores"]:
        try:
            _do(action, path, argument)
        except OSError as error:
            if action in (b"remove", b"restore"):
                sys.exit(f"cannot show {os.fsdecode(path)} as the recording found it: {error.strerror}")
    _announce(orders["announcements"], orders["url"])
    failure, report = os.pipe()
    if not (program := os.fork()):
        _become_program(orders, streams, report)
    for descriptor in (report, *streams):
        os.close(descriptor)
    control.send(b"p" + (os.read(failure, 64) or b"0"))
    os.close(failure)
    return program, orders["new_session"]


def _become_program(orders: "dict[str, Any]", streams: tuple[int, ...], report: int) -> "NoReturn":
    try:
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        for number in orders["closed"]:
            os.close(number)
        if orders["file_limit"]:
            import resource

            resource.setrlimit(resource.RLIMIT_NOFILE, orders["file_limit"])
        if orders["new_session"]:
            os.setsid()
        os.chdir(orders["folder"])
        # Python has changed these for itself.
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):
            if number != signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, orders["blocked"])
        try:
            os.execvpe(orders["command"][0], orders["command"], orders["environ"])
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
        # A shell runs a script that has no `#!` line.
        os.execve("/bin/sh", [b"/bin/sh", b"-c", b'exec "$0" "$@"', *orders["command"]], orders["environ"])
    except (OSError, ValueError) as error:
        os.write(report, b"%d" % (getattr(error, "errno", None) or 22))
    finally:
        os._exit(127)


def _announce(folder: bytes, url: bytes) -> None:
    """Every process here descends from this one, so one file lets all of them find the run. See discovery.py."""
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        with open("/proc/self/stat", "rb") as status:
            started = status.read().rpartition(b")")[2].split()[19]
        with open(b"%b/1-%b" % (folder, started), "wb") as file:
            file.write(url)
    except OSError:  # Clients that still have the variable do not need the file.
        pass


def _do(action: bytes, path: bytes, argument: bytes) -> None:
    if action == b"link":
        os.symlink(argument, path)
    elif action == b"folder":
        os.makedirs(path, exist_ok=True)
        if argument:
            os.chmod(path, int(argument, 8) | 0o700)
    elif action == b"remove":
        _remove(path)
    else:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        _copy(argument, path)


def _remove(path: bytes) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        for name in os.listdir(path):
            _remove(os.path.join(path, name))
        os.rmdir(path)
    elif os.path.lexists(path):
        os.unlink(path)


def _copy(source: bytes, path: bytes) -> None:
    with open(source, "rb", buffering=0) as original, open(path, "xb", buffering=0) as copy:
        status = os.fstat(original.fileno())
        while os.sendfile(copy.fileno(), original.fileno(), None, 1 << 30):
            pass
    os.chmod(path, status.st_mode & 0o777)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


if __name__ == "__main__":
    main()
