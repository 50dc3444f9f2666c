"""How much input is taken, in bytes unless the name says otherwise. See docs/reference/configuration.md."""

from agentrewind_cli.errors import RewindError

MAX_HEAD_SIZE = 1 << 20
MAX_BODY_SIZE = 256 << 20
MAX_STORED_BODY_SIZE = 512 << 20
"""With its placeholders and escapes."""
MAX_LINE_SIZE = 256 << 20
MAX_SMALL_FILE_SIZE = 32 << 20
MAX_DOCUMENT_SIZE = 2 << 30
MAX_UNPACKED_DOCUMENT_SIZE = 256 << 20
MAX_UNPACKED_SIZE = 4 << 30
MAX_DEPTH = 200
"""Levels of lists and objects in a value. Code that walks one takes up to four of Python's 1,000 frames a level."""
OVER_THE_LIMIT = "over the limit"


class TooLarge(RewindError):
    """To be written, since no reader would take it."""

    def __init__(self, what: str, limit: int) -> None:
        super().__init__(f"{what} is {over(limit)}.", "Keep large data in a file, and pass its path.")


def over(limit: int) -> str:
    return f"{OVER_THE_LIMIT} of {limit >> 30} GiB" if limit >> 30 else f"{OVER_THE_LIMIT} of {limit >> 20} MiB"


MEMORY_BUDGET = 128 << 20
