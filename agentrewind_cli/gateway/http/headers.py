"""Header lists, as they cross the wire and as they are stored."""

import re
from collections.abc import Iterable, Mapping

HeaderList = list[tuple[str, str]]

_HOP_BY_HOP = frozenset(
    (
        *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
        *("te", "trailer", "transfer-encoding", "upgrade", "http2-settings", "expect", "content-length", "host"),
    )
)


_JOINED_BY = {"cookie": "; ", "set-cookie": "\n"}
"""How repeated headers are joined, if not by a comma. A cookie's date has a comma in it."""


def text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def end_to_end(headers: Iterable[tuple[str, str]]) -> HeaderList:
    """The headers without those that describe only one connection, such as `transfer-encoding`."""
    kept = ((name, value) for name, value in headers if name.lower() not in _HOP_BY_HOP)
    return [(name, each) for name, value in kept for each in (value.split("\n") if name == "set-cookie" else [value])]


def by_name(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    named: dict[str, str] = {}
    for name, value in headers:
        name = name.lower()
        named[name] = f"{named[name]}{_JOINED_BY.get(name, ', ')}{value}" if name in named else value
    return named


def content_length(headers: Mapping[str, str]) -> int | None:
    stated = re.fullmatch(r"0*([0-9]{1,20})", headers.get("content-length", ""))
    return int(stated[1]) if stated else None


def message_head(first_line: str, headers: Iterable[tuple[str, str]]) -> bytes:
    """The first line and the headers as bytes. A line end in a stored header must not start a new header."""
    lines = [first_line, *(f"{name}: {value}" for name, value in headers), "", ""]
    head = "\r\n".join([line.replace("\r", " ").replace("\n", " ") for line in lines])
    try:
        return head.encode("utf-8", "surrogateescape")
    except UnicodeError:
        return head.encode("utf-8", "replace")
