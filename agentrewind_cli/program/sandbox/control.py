"""Our end of the socket to a sandbox's first process. first_process.py lists the messages."""

import contextlib
import errno
import os
import socket
import sys
import threading
from collections.abc import Sequence


class SandboxGone(OSError):
    def __init__(self) -> None:
        super().__init__(errno.ENETDOWN, "The sandbox has ended")


class SandboxControl:
    def __init__(self) -> None:
        self._socket, self.other_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._asking = threading.Lock()

    def wait_until_ready(self, time_limit: float) -> bool:
        self._socket.settimeout(time_limit)
        try:
            return bool(self._socket.recv(64))
        except OSError:
            return False
        finally:
            self._socket.settimeout(None)

    def ask(self, letter: bytes, number: int = 0, descriptors: Sequence[int] = ()) -> list[int]:
        """Returns the descriptors that came with the answer."""
        if sys.platform != "linux":
            raise SandboxGone
        with self._asking:
            try:
                socket.send_fds(self._socket, [b"%b%d" % (letter, number)], descriptors)
                # `recv_fds` drops its flags, and a program that another thread starts must not inherit these.
                answer, attached, _, _ = self._socket.recvmsg(64, socket.CMSG_SPACE(4), socket.MSG_CMSG_CLOEXEC)
            except OSError:
                raise SandboxGone from None
        if not answer:
            raise SandboxGone
        if code := int(answer[1:]):
            raise OSError(code, os.strerror(code))
        return [descriptor for _, _, data in attached for descriptor in memoryview(data).cast("i")]

    def send_signal(self, letter: bytes, number: int) -> None:
        """It takes no lock, because a signal handler calls it."""
        self._socket.send(b"%b%d" % (letter, number))

    def hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.hang_up()
        with self._asking:
            self._socket.close()
