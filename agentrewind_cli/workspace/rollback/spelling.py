"""What a log makes of a file's bytes: it may drop carriage returns and a BOM, and replace what is not UTF-8."""

import codecs

BOM = "\ufeff"
LOST_BYTE = "\ufffd"


def spellings(text: str) -> list[str]:
    """The text, and what a log may have made of it that `spelled_like` can take back."""
    unix = text.replace("\r\n", "\n") if _is_crlf(text) else text
    return list(dict.fromkeys((text, unix, text.removeprefix(BOM), unix.removeprefix(BOM))))


def spelled_like(text: str, other: str) -> str:
    """The text with the BOM and the line ends of `other`."""
    if _is_crlf(other):
        text = text.replace("\r\n", "\n").replace("\n", "\r\n")
    return BOM + text if other.startswith(BOM) and not text.startswith(BOM) else text


def as_shown(data: bytes) -> str:
    """The file's text without anything that a log may lose."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", "replace").replace("\r\n", "\n")


def is_irregular(data: bytes) -> bool:
    """Whether a tool that edits it as text changes other lines too: it has mixed line ends, or is not UTF-8."""
    return 0 < data.count(b"\r\n") < data.count(b"\n") or data.decode(errors="ignore").encode() != data


def _is_crlf(text: str) -> bool:
    return 0 < text.count("\r\n") == text.count("\n")
