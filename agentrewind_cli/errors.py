"""Errors that the user can act on, and the exit codes."""

from collections.abc import Callable

EXIT_CHECK_FAILED = 1
EXIT_USAGE = 2
EXIT_DRIFT = 3

Say = Callable[[str], None]
"""Tells the user something that does not stop the command."""


def explain(error: BaseException) -> str:
    """What to tell the user about any error."""
    if isinstance(error, RewindError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
    if isinstance(error, MemoryError):
        return "out of memory. Allow this process more (see `ulimit -v`), or give it a smaller input."
    if isinstance(error, RecursionError):
        return "a value is nested too deeply. Flatten it, or keep it as text."
    return f"internal error ({type(error).__name__}: {error}). Set AGENTREWIND_DEBUG=1 to see where."


class RewindError(Exception):
    """Bad usage or unreadable input: one sentence on what is wrong, and one on how to fix it."""

    exit_code = EXIT_USAGE

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(f"{message} {fix}".strip())
        self.message = message
        self.fix = fix

    def __reduce__(self) -> tuple[type["RewindError"], tuple[str, str]]:
        """From a worker, a subclass comes back as its message."""
        return RewindError, (self.message, self.fix)


class DamagedSession(RewindError):
    """A stored session breaks the format, at a known place."""

    def __init__(self, file: str, line: int | None, problem: str) -> None:
        place = f"{file}, line {line}" if line else file
        super().__init__(f"{place}: {problem}.", "Run `agentrewind doctor` on it to see every problem.")
        self.file = file
        self.line = line
        self.problem = problem
