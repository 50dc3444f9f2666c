"""Replaces secrets with numbered placeholders, and collects what the vault needs to put them back."""

import re
import threading
from collections.abc import Callable, Collection, Iterable
from typing import Any, cast

from msgspec.structs import replace

from agentrewind_cli.engine.interfaces import Codec
from agentrewind_cli.engine.redaction import credentials, locate, secret_patterns, values
from agentrewind_cli.engine.redaction.known import BASE64_RULE
from agentrewind_cli.engine.redaction.origins import Origins
from agentrewind_cli.engine.redaction.rules import CUT_RULE, PATTERN_RULE, Rules
from agentrewind_cli.engine.redaction.texts import (
    Framed,
    as_bytes,
    as_text,
    is_binary,
    is_stream,
    map_values,
    stretches,
)
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import CREDENTIALS, AnyEvent, Entropy, HttpCall, Request, Response, ToolCall
from agentrewind_cli.session.limits import MEMORY_BUDGET
from agentrewind_cli.session.meta import Redaction
from agentrewind_cli.session.placeholders import ESCAPED_OPENING, OPENING, PLACEHOLDER, placeholder, restore_value
from agentrewind_cli.session.split import Member, Split

_LOOKALIKE = lazy_pattern(re.escape(OPENING) + r"(?=\d)")
_NEVER_LEARNED = (PATTERN_RULE, BASE64_RULE, CUT_RULE, secret_patterns.PRIVATE_KEY_RULE)
_COOKIE = lazy_pattern(r"([^=;,\s]+)=([^;\s]+)")
_COOKIE_ATTRIBUTES = ("domain", "path", "expires", "max-age", "samesite", "priority")
_SETTING = lazy_pattern(r"[A-Za-z_-]{1,7},?|\d{1,3}")
_HOLE = b"\r\t\r\t\r"


class Redactor:
    def __init__(self, rules: Rules, secret_headers: Collection[str] = (), *, taken: int = 0) -> None:
        """`taken` is how many numbers the placeholders already in the text have used."""
        self._taken = taken
        self.rules = rules
        self.summary = Redaction(enabled=rules.enabled)
        self.learned: list[str] = []
        """Secrets that were found in the traffic. Text that was redacted earlier may still hold them."""
        self.streamed: set[str] = set()
        """The joined text of each stream. A stream is stored in fragments, in which a search would miss a secret."""
        self.origins = Origins(rules)
        self._secret_headers = secret_headers
        self._numbers: dict[str, int] = {}
        self._labels: dict[tuple[int, str], str] = {}
        self._spellings: dict[int, int] = {}
        self._entries: dict[str, str] = {}
        self._seen: dict[bytes, bytes] = {}
        self._seen_size = 0

    def take_entries(self) -> dict[str, str]:
        """The new entries for the vault. They must be stored before any text that was redacted so far."""
        entries, self._entries = self._entries, {}
        return entries

    def unseen(self, body: Body) -> bytes:
        """A request's bytes, without the messages that earlier requests had."""
        if (split := body.split()) is None:
            return body.data
        fresh = [item for member in split.members for item in member.items if item not in self._seen]
        return b"".join(split.glue + fresh)

    def forget_history(self) -> None:
        self._seen, self._seen_size = {}, 0

    def learn_credentials(self, request: Request) -> None:
        """Look for the request's credentials everywhere from now on."""
        found = credentials.credentials_in(request, self._secret_headers)
        self._learn((value, rule) for value, rule in found if values.is_distinctive(value))

    def learn_variable(self, name: str, value: str) -> None:
        self._note_learned(self.rules.learn_variable(name, value))

    def text(self, text: str, name: str = "") -> str:
        """Redact plain text or a JSON document. `name` is the field that has it as its value."""
        return self._apply(text, self._find(lambda: locate.in_document(text, self.rules, name)))

    def data(self, data: bytes, name: str = "") -> bytes:
        if is_binary(data):
            return self._binary(data)
        text = as_text(data)
        if OPENING not in text and self.rules.passes(f"{name} {text}" if name else text):
            return data
        redacted = self.text(text, name)
        return data if redacted == text else as_bytes(redacted)

    def value(self, value: Any, name: str = "") -> Any:
        """Redact any JSON value. Only its strings can get a placeholder."""
        if value is None or isinstance(value, int | float):
            return value
        source = jsonio.dumps(value)
        redacted = self.data(source, name)
        return value if redacted is source else jsonio.loads(redacted)

    def shown(self, value: Any) -> Any:
        """A JSON value as a person or a model may see it. It may hold stored placeholders already."""
        return restore_value(self.value(restore_value(value, {})), {})

    def withheld(self, text: str, rule: str) -> str:
        """A placeholder for one of many texts that share a number. The text is not searched for elsewhere."""
        number = self._numbers.get(rule) or self._add_secret(locate.SecretHit(rule, rule, [], False))
        self._entries.pop(str(number), None)
        return placeholder(self._spelling(number, text))

    def command(self, command: list[str]) -> list[str]:
        """Redact a command line. The flag before an argument counts as the name of that argument."""
        self._learn_from_words(command)
        flags = ["", *(argument.lstrip("-") if argument.startswith("-") else "" for argument in command)]
        return [self.value(argument, flag) for argument, flag in zip(command, flags, strict=False)]

    def event(self, event: AnyEvent, codec: Codec | None = None) -> AnyEvent:
        if isinstance(event, HttpCall):
            return cast(AnyEvent, self._http_call(event, codec))
        if isinstance(event, ToolCall):
            return cast(AnyEvent, self._tool_call(event))
        if isinstance(event, Entropy):
            return cast(AnyEvent, self._draw(event))
        with self.origins.reading("sent"):
            return map_values(event, self.value)

    def _http_call(self, call: HttpCall, codec: Codec | None) -> HttpCall:
        with self.origins.reading("sent"):
            request = call.request and self._request(call.request, codec)
        with self.origins.reading("received"):  # An override is the user's text, not the program's.
            call = replace(
                call,
                request=request,
                override=call.override and self._request(call.override, codec),
                variant=call.variant and self._request(call.variant, codec),
                response=call.response and self._response(call.response, codec, cut=call.end != "complete"),
            )
        return map_values(call, self.value)

    def _tool_call(self, call: ToolCall) -> ToolCall:
        if isinstance(call.args, dict):
            self._learn_from_words(call.args.get("argv"))
        with self.origins.reading("sent"):
            args = self.value(call.args)
        with self.origins.reading("received"):
            rest = map_values(replace(call, args=None, stream=None), self.value)
            return replace(rest, args=args, stream=call.stream and self._stream(call.stream))

    def _draw(self, draw: Entropy) -> Entropy:
        self.origins.see_draw(draw)
        if draw.source == "env":
            return replace(map_values(replace(draw, value=None), self.value), value=self._variable(draw))
        return map_values(draw, self.value)

    def _binary(self, data: bytes) -> bytes:
        parts: list[bytes | memoryview] = []
        for stretch in stretches(data):
            text = as_text(stretch)
            redacted = self.text(text)
            parts.append(stretch if redacted == text else as_bytes(redacted))
        return b"".join(parts) if any(isinstance(part, bytes) for part in parts) else data

    def _learn_from_words(self, words: Any) -> None:
        """Learn the secrets that only show when a command's words are read together, as in `--password VALUE`."""
        if isinstance(words, list):
            self._find(lambda: locate.in_plain(" ".join(map(str, words)), self.rules))

    def _stream(self, items: list[Any]) -> list[Any]:
        """Redact a tool's streamed items. A secret may be spread over several of them."""
        frames = [as_text(jsonio.dumps({"item": item})) for item in items]
        hits = self._find(lambda: locate.in_stream(frames, self.rules, self.streamed.add))
        text = self._apply(locate.FRAME_BREAK.join(frames), hits)
        return [jsonio.loads(frame)["item"] for frame in text.split(locate.FRAME_BREAK)]

    def _variable(self, draw: Entropy) -> Any:
        """Redact a variable that the program read. The program may have set it after the run began."""
        if isinstance(draw.value, str):
            self.learn_variable(draw.key, draw.value)
        return self.value(draw.value, draw.key)

    def _request(self, request: Request, codec: Codec | None) -> Request:
        self.learn_credentials(request)
        kept = ("content-type", *(codec.significant_headers if codec else ()))
        headers = {name: value for name, value in request.headers.items() if request.noise is not None or name in kept}
        noise = request.noise
        with self.origins.reading(None):  # Nearly every program has a key in its headers that it did not make.
            if noise and (keys := noise.get(CREDENTIALS)):
                noise = noise | {CREDENTIALS: " ".join(self._whole(key, "header") for key in keys.split(" "))}
        path = self.value(credentials.without_credentials(request, self._secret_headers))
        with self.origins.reading(None):
            headers = self._headers(headers, lambda name, value: name not in kept and _may_be_a_key(name, value))
        return replace(request, path=path, headers=headers, body=self.request_body(request.body), noise=noise)

    def _headers(self, headers: dict[str, str], is_withheld: Callable[[str, str], bool]) -> dict[str, str]:
        if not (withheld := [name for name, value in headers.items() if is_withheld(name, value)]):
            return cast(dict[str, str], self.value(headers))
        others = self.value({name: value for name, value in headers.items() if name not in withheld})
        return {name: others[name] if name in others else self._withheld(name, headers[name]) for name in headers}

    def _withheld(self, name: str, value: str) -> str:
        if "cookie" not in name:
            return self._whole(value, f"header:{name}")

        # A cookie keeps its name and attributes, so that a client without the vault still sends it back.
        def hide(found: re.Match[str]) -> str:
            is_setting = found[1].lower() in _COOKIE_ATTRIBUTES or _SETTING.fullmatch(found[2])
            return found[0] if is_setting else f"{found[1]}={self._whole(found[2], 'header:cookie')}"

        return _COOKIE.sub(hide, value)

    def _whole(self, value: str, rule: str) -> str:
        """The placeholder for a whole value that is secret because of where it stands."""
        if not value or PLACEHOLDER.fullmatch(value):
            return value
        source = as_text(jsonio.dumps(value))
        if len(value) >= 16 and values.is_random(value):
            self._learn([(value, rule)])
        hit = locate.SecretHit(value, rule, [(1, len(source) - 1)], True)
        return cast(str, jsonio.loads(as_bytes(self._apply(source, [hit]))))

    def request_body(self, body: Body) -> Body:
        split = body.split()
        if split is None:
            return Body(self.data(body.data))
        if self._seen_size > MEMORY_BUDGET:
            self.forget_history()
        members = [Member(member.key, self._items(member), member.separator) for member in split.members]
        # The glue is JSON only as a whole, so it is redacted with white space marking where the members go.
        holes = [Member("", [_HOLE if member.is_list else _HOLE + b"0"]) for member in members]
        glue = re.split(_HOLE + b"0?", self.data(Split(split.glue, holes).join()))
        return Body.of_split(Split(glue, members)) if len(glue) == len(split.glue) else Body(self.data(body.data))

    def _items(self, member: Member) -> list[bytes]:
        """Redact the items of a list. An item that was redacted before is recognised by its bytes."""
        seen = self._seen
        return [seen.get(item) or self._new_item(item, member) for item in member.items]

    def _new_item(self, item: bytes, member: Member) -> bytes:
        redacted = self._seen[item] = self.data(item, "" if member.is_list else member.key)
        self._seen_size += len(item)
        return redacted

    def _response(self, response: Response, codec: Codec | None, *, cut: bool) -> Response:
        headers = self._headers(
            response.headers, lambda name, _: credentials.is_private_header(name, self._secret_headers)
        )
        if response.body.frames is None and not is_stream(response) and is_binary(response.body.data):
            return replace(response, headers=headers, body=Body(self._binary(response.body.data)))
        framed = Framed(response, codec, cut=cut)
        redacted = self._apply(framed.text, self._find(lambda: framed.hits(self.rules, self.streamed.add)))
        return replace(response, headers=headers, body=framed.body(redacted))

    def _find(self, search: Callable[[], list[locate.SecretHit]]) -> list[locate.SecretHit]:
        """Search, and search again if a secret was learned: it may also occur without the context that showed it."""
        hits = search()
        secrets = [hit for hit in hits if not hit.rule.startswith(_NEVER_LEARNED) and values.is_distinctive(hit.value)]
        return search() if self._learn((hit.value, hit.rule) for hit in secrets) else hits

    def _learn(self, secrets: Iterable[tuple[str, str]]) -> bool:
        new = [value for value, rule in secrets if self.rules.learn(value, rule)]
        self._note_learned(new)
        return bool(new)

    def _note_learned(self, secrets: list[str]) -> None:
        self.learned += secrets
        self.origins.discover(secrets)

    def _apply(self, text: str, hits: list[locate.SecretHit]) -> str:
        if not hits:
            return _escape_lookalikes(text)
        return locate.rewrite(text, hits, self._placeholder, _escape_lookalikes)

    def _placeholder(self, hit: locate.SecretHit, position: int, source: str) -> str:
        hit = hit._replace(value=self.rules.decoded(hit.value))
        self.origins.see_secret(hit.value, hit.rule)
        number = self._numbers.get(hit.value) or self._add_secret(hit)
        if source == hit.value and not position:
            return placeholder(number)
        return placeholder(self._spelling(number, source), continues=position > 0)

    def _spelling(self, number: int, source: str) -> str:
        if (label := self._labels.get((number, source))) is None:
            self._spellings[number] = self._spellings.get(number, 0) + 1
            label = self._labels[number, source] = f"{number}.{self._spellings[number]}"
            self._entries[label] = source
        return label

    def _add_secret(self, hit: locate.SecretHit) -> int:
        number = self._numbers[hit.value] = self._taken + len(self._numbers) + 1
        self._entries[str(number)] = hit.value
        self.summary.by_pattern[hit.rule] = self.summary.by_pattern.get(hit.rule, 0) + 1
        if hit.rule.startswith("env:"):
            self.summary.variables.setdefault(hit.rule.removeprefix("env:"), number)
        words = len(hit.value.split())
        if hit.fragments and (words != 1 or len(hit.value) < values.MIN_SECRET_LENGTH):
            self.summary.loose[str(number)] = max(words, 1)
        return number


def _escape_lookalikes(text: str) -> str:
    return _LOOKALIKE.sub(ESCAPED_OPENING, text) if OPENING in text else text


def _may_be_a_key(name: str, value: str) -> bool:
    """Whether a header that no rule knows may hold a key."""
    return name == "cookie" or (values.is_random(value, 20) and not name.endswith(("id", "match", "range", "type")))


_showing = threading.Lock()


def shown(value: Any, rules: Rules) -> Any:
    """`Redactor.shown` for one value, from any thread."""
    with _showing:  # Redacting teaches the rules new secrets.
        return Redactor(rules).shown(value)


class Audit(Redactor):
    """A redactor that only notes what it finds, and changes nothing."""

    def __init__(self, rules: Rules, secret_headers: Collection[str] = ()) -> None:
        super().__init__(rules, secret_headers)
        self._found: set[str] = set()

    def take_found(self) -> list[str]:
        """The rules that have found an unredacted secret since the last call."""
        found, self._found = sorted(self._found), set()
        return found

    def _find(self, search: Callable[[], list[locate.SecretHit]]) -> list[locate.SecretHit]:
        return [hit for hit in search() if OPENING not in hit.value]

    def _apply(self, text: str, hits: list[locate.SecretHit]) -> str:
        self._found.update(hit.rule for hit in hits)
        return text
