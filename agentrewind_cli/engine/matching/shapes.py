"""What is compared of an event: its content, less key order, spacing and declared noise.

Each message is reduced once, and from then on recognised by its bytes.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import parse_qsl

from msgspec import Struct

from agentrewind_cli.engine import jsonpath
from agentrewind_cli.engine.codec import Codec, Noise
from agentrewind_cli.engine.matching.masks import Masked, Masks
from agentrewind_cli.engine.redaction.credentials import without_credentials
from agentrewind_cli.engine.redaction.texts import as_text
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import Checkpoint, Entropy, Event, HttpCall, Request, ToolCall
from agentrewind_cli.session.limits import MAX_DEPTH
from agentrewind_cli.session.piece_writer import MEMORY_BUDGET
from agentrewind_cli.session.placeholders import OPENING

WHOLE_BODY = "$"
ROUTE_ALIAS = "~"
_NO_PATHS: jsonpath.Paths = frozenset()
_NOT_JSON = object()


class Part(Struct, eq=False):
    """One message, tool or parameter."""

    source: bytes
    paths: jsonpath.Paths
    reducer: "Reducer"
    text: str
    """Canonical JSON, with MARKER for each of `masked`."""
    masked: list[Masked]
    digest: bytes
    has_placeholder: bool


class Shape(Struct):
    head: Part
    """The endpoint, or the kind and name."""
    members: dict[str, Part | list[Part]]

    def parts(self) -> list[Part]:
        parts = [self.head]
        for member in self.members.values():
            parts += member if isinstance(member, list) else [member]
        return parts

    @property
    def outline(self) -> tuple[tuple[str, int], ...]:
        return tuple((key, len(value) if isinstance(value, list) else -1) for key, value in self.members.items())

    @property
    def key(self) -> bytes:
        digests = b"".join([part.digest for part in self.parts()])
        return hashlib.sha256(jsonio.dumps(self.outline) + digests).digest()


class Reducer:
    """Makes parts under one set of noise rules."""

    def __init__(self, noise: Noise, folders: Sequence[str]) -> None:
        in_head = [path for path in noise.paths if path.startswith(("query.", "header."))]
        self.head_paths = frozenset(map(jsonpath.parse, in_head))
        self.body_paths = frozenset(jsonpath.parse(path) for path in noise.paths if path not in in_head)
        self.masks = Masks(noise, folders)
        self._parts: dict[jsonpath.Paths, dict[bytes, Part]] = {}
        self._size = 0

    def part(self, source: bytes, paths: jsonpath.Paths) -> Part:
        known = self._parts.setdefault(paths, {})
        if (part := known.get(source)) is None:
            self._size += len(source)
            if self._size > MEMORY_BUDGET:
                self._parts, self._size = {}, 0
            part = known[source] = self._reduce(source, paths)
        return part

    def items(self, sources: list[bytes], paths: jsonpath.Paths) -> list[Part]:
        if any(isinstance(path[0][1], int) for path in paths):
            return [self.part(source, jsonpath.descend(paths, index)) for index, source in enumerate(sources)]
        below = jsonpath.descend(paths, 0)
        known = self._parts.setdefault(below, {})
        return [known.get(source) or self.part(source, below) for source in sources]

    def _reduce(self, source: bytes, paths: jsonpath.Paths) -> Part:
        masked: list[Masked] = []
        value = None if () in paths else jsonio.try_loads(source, _NOT_JSON)
        if value is _NOT_JSON or (len(source) > 2 * MAX_DEPTH and jsonio.is_too_deep(value)):
            value = as_text(source)
        canonical = jsonio.dumps(self.masks.blur(jsonpath.prune(value, paths), masked), sort_keys=True)
        text = canonical.decode()
        return Part(source, paths, self, text, masked, hashlib.sha256(canonical).digest()[:16], OPENING in text)


class Shapes:
    """`noise` is the user's; each codec adds its own. Another recorder, if `imported`, kept no headers or routes."""

    def __init__(
        self, registry: Registry, noise: Noise | None = None, folders: Sequence[str] = (), *, imported: bool = False
    ) -> None:
        self._registry = registry
        self._noise = noise or Noise()
        self._folders = folders
        self._is_imported = imported
        self._reducers: dict[Codec | None, Reducer] = {}
        self.reducer(None)  # A bad rule is an error now, not in mid-run.

    def of(self, event: Event) -> Iterator[Shape]:
        """The shapes under which the event can be asked for: several if a fork changed its request."""
        if isinstance(event, HttpCall):
            yield from map(self._of_request, filter(None, (event.request, event.override, event.variant)))
        elif isinstance(event, ToolCall) and not event.observed:
            yield self._of_value({"tool": event.name}, event.args)
        elif isinstance(event, Checkpoint):
            yield self._of_value({"checkpoint": event.name}, event.state)
        elif isinstance(event, Entropy) and not event.automatic:
            yield self._of_value({"draw": event.source, "key": event.key}, {})

    def reducer(self, codec: Codec | None) -> Reducer:
        if codec not in self._reducers:
            self._reducers[codec] = Reducer(self._noise + codec.noise if codec else self._noise, self._folders)
        return self._reducers[codec]

    def _of_value(self, head: dict[str, str], value: Any) -> Shape:
        reducer = self.reducer(None)
        return Shape(reducer.part(jsonio.dumps(head), _NO_PATHS), _members(reducer, value, {}))

    def _of_request(self, request: Request) -> Shape:
        codec = self._registry.codec_for(request)
        reducer = self.reducer(codec)
        query: dict[str, list[str]] = {}
        for name, value in parse_qsl(without_credentials(request).partition("?")[2], True, errors="surrogateescape"):
            query.setdefault(name, []).append(value)
        significant = codec.significant_headers if codec and not self._is_imported else ()
        head = {
            "method": request.method,
            "endpoint": self._imported_endpoint(request) if self._is_imported else _endpoint(request),
            "query": query,
            "header": {
                name: sorted(word.strip() for word in request.headers[name].split(","))
                for name in significant
                if name in request.headers
            },
        }
        return Shape(reducer.part(jsonio.dumps(head), reducer.head_paths), _body_members(reducer, request))

    def _imported_endpoint(self, request: Request) -> str:
        """The program may reach a provider through any base URL variable, or name its host."""
        route = request.route.partition(ROUTE_ALIAS)[0]
        if request.method == "POST" or route in self._registry.providers or self._registry.provider_at(route):
            return re.sub(r"^.*?/v\d\w*(?:/openai)?(?=/)", "", request.endpoint)
        return _endpoint(request)


class Fingerprints:
    """Hashes that are equal for events that a replay with no ignore rules would take for each other."""

    def __init__(self, registry: Registry) -> None:
        self._shapes = Shapes(registry)

    def of(self, event: Event) -> str | None:
        return next((shape.key.hex() for shape in self._shapes.of(event)), None)


def _endpoint(request: Request) -> str:
    # Whether `/v1` is in the base URL or in the path is a matter of configuration.
    return request.route.partition(ROUTE_ALIAS)[0] + re.sub(r"^/v1(?=/)", "", request.endpoint)


def _body_members(reducer: Reducer, request: Request) -> dict[str, Part | list[Part]]:
    if split := request.body.split():
        try:
            cut = {member.key: member.items if member.is_list else member.items[0] for member in split.members}
            return _members(reducer, split.skeleton(), cut)
        except ValueError:
            pass
    data = request.body.data
    if boundary := re.search(r'boundary="?([^";]+)', request.headers.get("content-type", "")):
        data = data.replace(boundary[1].encode("utf-8", "replace"), b"BOUNDARY")
    value = jsonio.try_loads(data)
    if isinstance(value, dict):
        return _members(reducer, value, {})
    return {WHOLE_BODY: reducer.part(data, reducer.body_paths)} if data else {}


def _members(reducer: Reducer, value: Any, cut: dict[str, list[bytes] | bytes]) -> dict[str, Part | list[Part]]:
    """The same result however the body happened to be cut."""
    if not isinstance(value, dict):
        return {WHOLE_BODY: reducer.part(jsonio.dumps(value), reducer.body_paths)}
    members: dict[str, Part | list[Part]] = {}
    for key in sorted(value):
        paths = jsonpath.descend(reducer.body_paths, key)
        if () in paths:
            continue
        source, item = cut.get(key), value[key]
        if isinstance(source, bytes) and source.startswith(b"["):
            item, source = jsonio.loads(source), None
        if source is None:
            source = [jsonio.dumps(each) for each in item] if isinstance(item, list) else jsonio.dumps(item)
        members[key] = reducer.items(source, paths) if isinstance(source, list) else reducer.part(source, paths)
    return members
