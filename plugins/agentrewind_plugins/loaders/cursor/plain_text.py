"""Converts Cursor's older `.txt` transcripts to the records that the newer ones have."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from agentrewind.plugin import read_lines
from agentrewind_plugins.values import Json

_START = re.compile(rb"\s*user:\s*\n\s*<\w+>")
_INSIDE = re.compile(rb"^(?:user:\r?\n<user_query>|\[Tool call\] \w+\r?\n  \w+:)", re.MULTILINE)
_SPEAKERS = {"user:": "user", "assistant:": "assistant", "A:": "assistant"}
_MARKER = re.compile(r"^\[(Thinking|Tool call|Tool result)\] ?", re.MULTILINE)
_ARGUMENT = re.compile(r"^  ([a-z_-]\w*): ?", re.MULTILINE)
_EXACT = ("path", "command", "working_directory")


def is_plain(head: bytes) -> bool:
    """The start of the file may be cut off."""
    return bool(_START.match(head) or (b"\0" not in head and _INSIDE.search(head)))


def records(path: Path, skipped: Counter[str]) -> Iterator[Json]:
    role, lines = "", list[str]()
    for data in read_lines(path, skipped, blank=True):
        line = data.decode("utf-8", "replace").rstrip("\r\n")
        if line in _SPEAKERS and not (lines and lines[-1]):
            if role:
                yield _record(role, "\n".join(lines))
            role, lines = _SPEAKERS[line], []
        elif not role and _MARKER.match(line):
            skipped["start of the transcript, which is cut off"] += 1
            role, lines = "assistant", [line]
        else:
            lines.append(line)
    if role:
        yield _record(role, "\n".join(lines))


def _record(role: str, passage: str) -> Json:
    said, *marked = _MARKER.split(passage) if role == "assistant" else [passage]
    blocks = [_block(kind, body.strip("\n")) for kind, body in zip(marked[::2], marked[1::2], strict=True)]
    return {"role": role, "message": {"content": [{"text": said.strip()}, *blocks]}}


def _block(kind: str, body: str) -> Json:
    heading, _, rest = body.partition("\n")
    if kind == "Thinking":
        return {"thinking": heading, "text": rest.strip()}
    if kind == "Tool result":
        return {"text": rest.strip()}
    _, *parts = _ARGUMENT.split(rest)
    fields = list(zip(parts[::2], (value.removesuffix("\n") for value in parts[1::2]), strict=True))
    # Values are not quoted, so the end of a file's text is not known. A rollback must not restore such a text.
    args = {key: value for key, value in reversed(fields) if key in _EXACT}
    rest = "\n".join(f"{key}: {value}" for key, value in fields if key not in _EXACT)
    return {"type": "tool_use", "name": heading.strip(), "input": args | ({"arguments": rest} if rest else {})}
