"""The limit on open files. The gateway needs two for each of the program's calls, so it takes a higher one."""

import contextlib
import sys

_ENOUGH = (1 << 20, 10_240)
"""macOS refuses the first, even where the hard limit has no end."""

_inherited: tuple[int, int] | None = None


def raise_file_limit() -> None:
    global _inherited
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _ENOUGH:
        with contextlib.suppress(ValueError, OSError):
            if 0 <= soft < (wanted := wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)):
                _inherited = _inherited or (soft, hard)
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return


def programs_file_limit() -> tuple[int, int] | None:
    """The soft and the hard limit that a program must get. It is None while they are still our own."""
    return _inherited
