"""A drawn UUID may be a credential. Its digits are redacted, except those that the session holds elsewhere."""

import re
from base64 import b64encode
from bisect import bisect_left
from collections.abc import Callable, Iterable
from os.path import commonprefix
from typing import Any

from msgspec.structs import replace

from agentrewind_cli.engine.redaction.needles import Needles, as_ascii
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.events import Entropy
from agentrewind_cli.session.meta import UUID_RULE
from agentrewind_cli.session.placeholders import PLACEHOLDER

UUID = lazy_pattern(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_HEAD, _TAIL, _DIGITS = 8, 6, 32
"""The head is never redacted, so that UUIDs keep their order. A shorter tail would be found by chance."""
_DIGIT_POSITIONS = [index for index, sign in enumerate("xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx") if sign == "x"]

ShownUuids = dict[str, tuple[int, int]]
"""For a UUID, how many of its first and last digits the session holds elsewhere."""


def uuids_in(draw: Entropy) -> list[str]:
    drawn = draw.value if isinstance(draw.value, list) else [draw.value]
    return [value for value in drawn if isinstance(value, str) and UUID.fullmatch(value)]


def hidden(draw: Entropy, withhold: Callable[[str, str], str], shown: ShownUuids) -> Entropy:
    def hide(value: Any) -> Any:
        if not (isinstance(value, str) and UUID.fullmatch(value)):
            return value
        head, tail = shown.get(value, (_HEAD, 0))
        if head + tail >= _DIGITS:
            return value
        start, end = _DIGIT_POSITIONS[head - 1] + 1, _DIGIT_POSITIONS[-tail] if tail else len(value)
        return value[:start] + withhold(value[start:end], UUID_RULE) + value[end:]

    return replace(draw, value=list(map(hide, draw.value)) if isinstance(draw.value, list) else hide(draw.value))


def shown_in(blocks: Iterable[bytes], uuids: Iterable[str]) -> ShownUuids:
    """Find the UUIDs in stored text: whole or cut, with or without hyphens, as a number or in base64."""
    digits = {uuid: uuid.replace("-", "").encode() for uuid in uuids}
    heads, tails = {each[:_HEAD] for each in digits.values()}, {each[-_TAIL:] for each in digits.values()}
    recoded = {form: uuid for uuid, each in digits.items() for form in _other_forms(each.decode())}
    needles = Needles(sorted({*heads, *tails, *recoded}))  # Sorted needles are built twice as fast.
    starts: set[bytes] = set()
    ends: set[bytes] = set()
    shown: ShownUuids = {}
    for block in map(bytes.lower, blocks):
        for needle, at in needles.find(block):
            if needle in heads:
                starts.add(block[at : at + 36].replace(b"-", b""))
            elif needle in tails:
                ends.add(block[max(0, at + _TAIL - 36) : at + _TAIL].replace(b"-", b"")[::-1])
            else:
                shown[recoded[needle]] = _DIGITS, 0
    sorted_starts, sorted_ends = sorted(starts), sorted(ends)
    for uuid, each in digits.items():
        head, tail = _in_common(each, sorted_starts), _in_common(each[::-1], sorted_ends)
        if head > _HEAD or tail >= _TAIL:
            shown.setdefault(uuid, (max(head, _HEAD), tail if tail >= _TAIL else 0))
    return shown


def stand_in(value: Any, key: str, serial: int) -> Any:
    """Make up a UUID's redacted digits when the vault is missing. `serial` keeps them distinct and in order."""
    found = PLACEHOLDER.search(value) if isinstance(value, str) else None
    if found is None or not found.start():
        return value
    version = re.match(r"uuid(\d)", key)
    filler = f"00000000-0000-{version[1] if version else 4}000-8000-{serial:012x}"
    head, tail = value[: found.start()], value[found.end() :]
    return head + filler[len(head) : len(filler) - len(tail)] + tail


def _other_forms(digits: str) -> set[bytes]:
    """Parts of the UUID in base64 and as a number. They avoid its start, which may hold only the time."""
    in_base64 = (b64encode(bytes.fromhex(digits), signs)[9:20].lower() for signs in (b"+/", b"-_"))
    return {as_ascii(str(int(digits, 16))[-14:]), *in_base64}


def _in_common(digits: bytes, ordered: list[bytes]) -> int:
    """The length of the longest prefix that `digits` shares with an item of the sorted list."""
    index = bisect_left(ordered, digits)
    neighbours = ordered[max(0, index - 1) : index + 1]
    return max((len(commonprefix([digits, other])) for other in neighbours), default=0)  # noqa: RUF071
