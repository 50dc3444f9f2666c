"""Pairs each recorded secret or masked value with one live value, its twin, and puts the twins into answers."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, product
from typing import Any

from msgspec.structs import replace

from agentrewind_cli.engine.interfaces import Codec
from agentrewind_cli.engine.matching.folders import folder_pattern, moved_spelling
from agentrewind_cli.engine.matching.secrets import DUMMY_PREFIX
from agentrewind_cli.engine.matching.unify import SECRET, ValuePair
from agentrewind_cli.engine.reading import join_frames
from agentrewind_cli.engine.redaction import locate, random_draws
from agentrewind_cli.engine.redaction.known import steady_part
from agentrewind_cli.engine.redaction.spans import SecretSpan
from agentrewind_cli.engine.redaction.texts import Framed, as_bytes, as_text, map_values
from agentrewind_cli.engine.redaction.uuids import stand_in
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import AnyEvent, Entropy, HttpCall, Request, Response
from agentrewind_cli.session.placeholders import OPENING, PLACEHOLDER, placeholder, restore, restore_value

_MOST_SPELLINGS = 8
_NUMERIC_ID = lazy_pattern(r'(?P<key>(?<!\\)"\w*(?:id|Id|ID)": ?)(?P<number>\d+)(?=\s*[,}])')
"""A process id that a tool printed comes back as a number in the arguments of the next call."""


class Bindings:
    def __init__(self, vault: Mapping[str, str], folders: Mapping[str, str] = {}) -> None:
        """`folders` has the twins of folders. They are known from the start, so they hold even after a drift."""
        self.vault = vault
        self._twins: dict[tuple[bool, str], str] = {}
        self._originals: dict[tuple[bool, str], str] = {}
        self._folders = {new: new for new in folders.values()} | dict(folders)
        self._changed = _ChangedValues(self._folders)
        self.unfilled: set[str] = set()
        """The numbers of the secrets that were served as placeholders."""
        self.stand_ins = 0
        """How many UUIDs were served with made-up digits."""

    def new_pairs(self, pairs: Iterable[ValuePair]) -> set[ValuePair] | None:
        """The pairs that are not bound yet. None if two pairs contradict each other or an earlier binding."""
        fresh: set[ValuePair] = set()
        twins: dict[tuple[bool, str], str] = {}
        originals: dict[tuple[bool, str], str] = {}
        for pair in pairs:
            is_secret = pair.kind == SECRET
            if pair.kind == "cwd":  # A program in a copy may still name the real folder, if that is in its code.
                if moved_spelling(pair.recorded, self._folders) != moved_spelling(pair.live, self._folders):
                    return None
                continue
            if is_secret and pair.live in (self.vault.get(pair.recorded), placeholder(pair.recorded)):
                continue  # The program sent the secret itself, or the placeholder that it was served.
            old, new = (is_secret, pair.recorded), (is_secret, pair.live)
            if self._twins.get(old, twins.setdefault(old, pair.live)) != pair.live:
                return None
            if self._originals.get(new, originals.setdefault(new, pair.recorded)) != pair.recorded:
                return None
            if old not in self._twins:
                fresh.add(pair)
        return fresh

    def bind(self, pairs: Iterable[ValuePair]) -> None:
        for pair in pairs:
            is_secret = pair.kind == SECRET
            self._twins[is_secret, pair.recorded] = pair.live
            self._originals[is_secret, pair.live] = pair.recorded
            if not is_secret and pair.live != pair.recorded:
                self._changed.twins[pair.recorded] = pair.live

    def secrets(self) -> Iterator[str]:
        """The values that this run knows to be secret."""
        yield from (value for label, value in self.vault.items() if "." not in label)
        yield from (twin for (is_secret, _), twin in self._twins.items() if is_secret)

    def served(self, event: AnyEvent, codec: Codec | None, *, whole: bool = False) -> AnyEvent:
        """The recorded event with its live values. With `whole`, its requests are restored too."""
        if isinstance(event, Entropy) and event.source == "uuid" and not whole:
            event = replace(event, value=self._uuids(restore_value(event.value, self.vault), event.key))
        if isinstance(event, Entropy) and event.source == "random":
            draw = random_draws.restored(event, self.vault)
            event = replace(event, value=(draw if whole else random_draws.with_stand_ins(draw)).value)
        if isinstance(event, HttpCall):
            event = replace(
                event,
                request=self._request(event.request) if whole else event.request,
                override=self._request(event.override) if whole else event.override,
                variant=self._request(event.variant) if whole else event.variant,
                response=event.response and self._response(event.response, codec),
            )
        return map_values(event, self.value)

    def request(self, request: Request) -> Request:
        path, headers, noise = self.value([request.path, request.headers, request.noise])
        return replace(request, path=path, headers=headers, noise=noise, body=Body(self.data(request.body.data)))

    def value(self, value: Any) -> Any:
        source = jsonio.dumps(value)
        changed = self.data(source)
        return value if changed == source else jsonio.loads(changed)

    def data(self, data: bytes) -> bytes:
        if not self._changed.twins and OPENING.encode() not in data:
            return data
        return as_bytes(self._with_secrets(self.with_twins(as_text(data))))

    def with_twins(self, text: str) -> str:
        """The recorded text with its live masked values. Its placeholders stay."""
        return self._changed.apply(text, locate.in_document(text, self._changed))

    def is_twin(self, value: str) -> bool:
        return (False, value) in self._originals

    def with_todays_folders(self, content: bytes) -> bytes:
        """A recorded file's content, with the folders that the program has now."""
        if not self._changed.folder_pattern:
            return content
        return as_bytes(
            self._changed.folder_pattern.sub(lambda found: moved_spelling(found[0], self._folders), as_text(content))
        )

    def recorded_spellings(self, content: bytes) -> Iterator[bytes]:
        """Yields what a file of this run may have held in the recording, with the folders and values of that time."""
        text = as_text(content)
        originals: dict[str, list[str]] = {}
        for old, new in self._changed.twins.items():
            if new in text:
                originals.setdefault(new, []).append(old)
            if (mirror := new.removesuffix(old)) != new and old in self._folders and mirror in text:
                originals[mirror] = [""]  # The rest of the path may be escaped.
        pattern = re.compile("|".join(map(re.escape, sorted(originals, key=len, reverse=True))))
        # Several recorded folders may have the same place now.
        for choice in islice(product(*originals.values()), _MOST_SPELLINGS) if originals else ():
            chosen = dict(zip(originals, choice, strict=True))
            yield as_bytes(pattern.sub(lambda found: chosen[found[0]], text))  # noqa: B023

    def _uuids(self, value: Any, key: str) -> Any:
        if isinstance(value, list):
            return [self._uuids(each, key) for each in value]
        filled = stand_in(value, key, self.stand_ins)
        if filled is not value:
            self.stand_ins += 1
        return filled

    def _request(self, request: Request | None) -> Request | None:
        return request and self.request(request)

    def _response(self, response: Response, codec: Codec | None) -> Response:
        body = response.body
        if body.frames is None:
            body = Body(body.data)
        if body.frames is not None or self._changed.twins or OPENING.encode() in body.data:
            framed = Framed(replace(response, body=body), codec)
            text = self._changed.apply(framed.text, framed.hits(self._changed) if self._changed.twins else [])
            body = framed.body(self._with_secrets(text))
        if body.frames is not None:
            body = Body(join_frames(body.frames, codec))
        return replace(response, body=body, headers=self.value(response.headers))

    def _with_secrets(self, text: str) -> str:
        def served(found: re.Match[str]) -> str:
            twin = self._twins.get((True, found["number"]))
            # A dummy only replaces a key that the program was not given, so the recorded key is served.
            if twin is None or (twin.startswith(DUMMY_PREFIX) and found["number"] in self.vault):
                restored = restore(found[0], self.vault)
                if restored == placeholder(found["number"]):
                    self.unfilled.add(found["number"])
                return restored
            return "" if found["continues"] else _in_json(twin)

        return PLACEHOLDER.sub(served, text)


class _ChangedValues:
    """Finds the recorded masked values that are bound to a different live value."""

    def __init__(self, folders: Mapping[str, str]) -> None:
        self.twins = {old: new for old, new in folders.items() if old != new}
        self._folders = folders
        self.folder_pattern = folder_pattern(folders) if self.twins else None

    def clues(self, source: str) -> list[int] | None:
        return None if any(steady_part(value) in source for value in self.twins) else []

    def spans(self, text: str, name: str) -> Iterator[SecretSpan]:
        for found in self.folder_pattern.finditer(text) if self.folder_pattern else ():
            yield SecretSpan(*found.span(), "")
        for value in self.twins:
            if value in text and value not in self._folders:
                whole_word = rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])"
                yield from (SecretSpan(*found.span(), "") for found in re.finditer(whole_word, text))

    def cut_span(self, text: str) -> None:
        return None

    def apply(self, text: str, hits: list[locate.SecretHit]) -> str:
        def twin(hit: locate.SecretHit, position: int, source: str) -> str:
            value = self.twins.get(hit.value) or moved_spelling(hit.value, self._folders)
            if value == hit.value:
                return source
            if position:  # The whole value went into the first fragment.
                return ""
            return _in_json(value) if hit.in_json else value

        def number(found: re.Match[str]) -> str:
            value = self.twins.get(found["number"], "")
            return found["key"] + value if value.isdecimal() else found[0]

        text = locate.rewrite(text, hits, twin, str) if hits else text
        return _NUMERIC_ID.sub(number, text) if any(map(str.isdecimal, self.twins)) else text


def _in_json(text: str) -> str:
    return jsonio.dumps(text).decode()[1:-1]
