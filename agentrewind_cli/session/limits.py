"""The limits on input, in bytes unless the name says otherwise. See docs/reference/configuration.md."""

from agentrewind_cli.errors import RewindError

MAX_HEAD_SIZE = 1 << 20
MAX_BODY_SIZE = 256 << 20
MAX_STORED_BODY_SIZE = 512 << 20
"""The limit for a body with its placeholders and escapes."""
MAX_LINE_SIZE = 256 << 20
MAX_SMALL_FILE_SIZE = 32 << 20
MAX_DOCUMENT_SIZE = 2 << 30
MAX_UNPACKED_DOCUMENT_SIZE = 256 << 20
MAX_UNPACKED_SIZE = 4 << 30
MAX_DEPTH = 200
"""The most levels of lists and objects in a value. Our code uses up to 4 of Python's 1,000 frames per level."""
OVER_THE_LIMIT = "over the limit"


class TooLarge(RewindError):
    """Something is too large to be written, because no reader would accept it."""

    def __init__(self, what: str, limit: int) -> None:
        super().__init__(f"{what} is {over(limit)}.", "Keep large data in a file, and pass its path.")


def over(limit: int) -> str:
    return f"{OVER_THE_LIMIT} of {limit >> 30} GiB" if limit >> 30 else f"{OVER_THE_LIMIT} of {limit >> 20} MiB"


MEMORY_BUDGET = 128 << 20
