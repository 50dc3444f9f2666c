"""How a known secret reads once a program has put it into a URL, a page or into base64."""

from base64 import b64encode
from string import ascii_letters, digits
from urllib.parse import quote, quote_plus

_BASE64 = ascii_letters + digits + "+/-_"
_NEVER_ESCAPED = ascii_letters + digits + "_.-"
_SHORTEST_CORE = 9
_LONGEST_MARGIN = 120


def escaped(value: str) -> set[str]:
    """The value as it is escaped in a URL or in HTML. Encoders differ, so there are several forms."""
    if not value.strip(_NEVER_ESCAPED):
        return set()
    data = value.encode(errors="replace")
    forms = {encode(data, safe=safe) for encode in (quote, quote_plus) for safe in ("", "/", "*", "!'()*")}
    in_markup = value.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    quoted = (in_markup.replace('"', "&quot;").replace("'", sign) for sign in ("'", "&#x27;", "&#39;"))
    return {*forms, in_markup, *quoted} - {value}


def base64_cores(value: str) -> set[str]:
    """The base64 characters that depend only on the value, for each of its three alignments in a longer text."""
    data = value.encode(errors="replace")
    cores = {
        b64encode(bytes(offset) + data).decode()[(0, 2, 3)[offset] : (offset + len(data)) * 4 // 3]
        for offset in range(3)
    }
    cores |= {core.replace("+", "-").replace("/", "_") for core in cores}
    return {core for core in cores if len(core) >= _SHORTEST_CORE}


def base64_range(text: str, start: int, end: int) -> tuple[int, int]:
    """The range to hide around a core: all of a short text like `user:password`, but not all of a long file."""
    before, after = text[max(0, start - _LONGEST_MARGIN) : start], text[end : end + _LONGEST_MARGIN]
    ahead, behind = len(before) - len(before.rstrip(_BASE64)), len(after) - len(after.lstrip(_BASE64).lstrip("="))
    if max(ahead, behind) == _LONGEST_MARGIN:
        ahead, behind = min(ahead, 1), min(behind, 1)
    return start - ahead, end + behind
