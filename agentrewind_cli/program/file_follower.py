"""As a script, it copies the growing file on its stdin to its stdout, until no process can write to that file."""

import sys
import time

assert sys.platform == "linux"

import fcntl  # noqa: E402

_PAUSE_S = 0.05


def has_writers(descriptor: int) -> bool:
    """Linux refuses a read lease on a file that is open for writing."""
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError:
        return True
    return False


def main() -> None:
    import shutil

    may_grow = True
    while may_grow:
        time.sleep(_PAUSE_S)
        may_grow = has_writers(0)
        shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
