"""Proposes the narrowest ignore rules for the differences between two runs that the user says are equivalent."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations

from agentrewind_cli.engine.differences import Difference, token_edits
from agentrewind_cli.engine.interfaces import Noise
from agentrewind_cli.engine.matching.masks import NAMED_MASKS, Masks

_ID_ALPHABETS = (r"[0-9a-f]", r"[0-9A-F]", r"[a-z0-9]", r"[A-Z0-9]", r"[A-Za-z0-9]")
_SHORTEST_ID = 4
_CONTEXT = re.compile(r"(?:[A-Za-z]{1,20}[^A-Za-z0-9]{0,6}|[^A-Za-z0-9]{1,6})\Z")
_ID_FIELD = re.compile(
    r"(?i)(?:[._-](?:id|key)|(?-i:Id)|\.user|seed|nonce|trace\w*|timestamp|identifier|_at|_ms)(?:\[\d+\])?$|\.metadata\."
)
_NAME_FIELD = re.compile(r"(?:^|\.)(?:model|endpoint|method|tool|name|role|type|checkpoint|draw)$")


class Proposal:
    """Collects the rules. `is_echo` says whether a value came from an earlier answer, which a replay repeats."""

    def __init__(self, folders: Sequence[str], is_echo: Callable[[str, str], bool]) -> None:
        self.unexplained: list[Difference] = []
        self._paths: dict[str, None] = {}
        self._masks: dict[str, None] = {}
        self._masked_ids: set[str] = set()
        self._is_echo = is_echo
        self._named = [
            (names, Masks(Noise(masks=names), folders))
            for size in range(len(NAMED_MASKS) + 1)
            for names in combinations(NAMED_MASKS, size)
        ]

    @property
    def noise(self) -> Noise:
        return Noise(paths=tuple(self._paths), masks=tuple(self._masks))

    def add(self, found: Iterable[Difference]) -> "Proposal":
        for difference in found:
            if difference.change != "changed" or _NAME_FIELD.search(difference.path) or not self._cover(difference):
                self.unexplained.append(difference)
        return self

    def _cover(self, difference: Difference) -> bool:
        old, new = difference.recorded, difference.live
        for names, masks in self._named:
            if masks.blur(old, []) == masks.blur(new, []):
                self._masks |= dict.fromkeys(names)
                return bool(names)
        is_text = isinstance(old, str) and isinstance(new, str)
        if is_text and old not in self._masked_ids and self._is_echo(old, new):
            return True
        in_history = bool(re.match(r"\$\.\w+\[", difference.path))
        if _ID_FIELD.search(difference.path) and not in_history:
            self._paths[re.sub(r"\[\d+\]", "[*]", difference.path)] = None
            return True
        return is_text and any(self._cover_ids(old, new, names, masks) for names, masks in self._named)

    def _cover_ids(self, old: str, new: str, names: Sequence[str], masks: Masks) -> bool:
        rules = {}
        for before, old_id, new_id in _replaced_words(masks.blur(old, []), masks.blur(new, [])):
            if old_id not in self._masked_ids and self._is_echo(old_id, new_id):
                continue
            if (pattern := self._id_pattern(old_id, new_id)) is None:
                return False
            context = _CONTEXT.search(before[-30:])
            rules[f"{re.escape(context[0]) if context else '^'}(?P<value>{pattern})(?![A-Za-z0-9])"] = old_id
        self._masks |= dict.fromkeys([*names, *rules])
        self._masked_ids.update(rules.values())
        return True

    def _id_pattern(self, old: str, new: str) -> str | None:
        """A pattern for both values, if they look like ids of one length. Words and small numbers are not ids."""
        both = old + new
        if len(old) != len(new) or len(old) < _SHORTEST_ID or both.isalpha():
            return None
        return next((f"{kind}{{{len(old)}}}" for kind in _ID_ALPHABETS if re.fullmatch(f"{kind}+", both)), None)


def _replaced_words(old: str, new: str) -> Iterator[tuple[str, str, str]]:
    """For each change: the text before it, the old and the new word. A shared prefix like `call_` goes before."""
    before = ""
    for was, now in token_edits(old, new):
        if was != now:
            prefix = was[: was.rfind("_") + 1]
            shared = prefix if now.startswith(prefix) else ""
            yield before + shared, was.removeprefix(shared), now.removeprefix(shared)
        before = was
