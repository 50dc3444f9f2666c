"""Reduces an event to its shape, which is its content without key order, spacing and noise.

A replay compares shapes. Each message is reduced only once, and is then recognised by its bytes.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import parse_qsl

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli.engine import jsonpath, jsonrpc
from agentrewind_cli.engine.interfaces import Codec, Noise
from agentrewind_cli.engine.matching.masks import Masked, Masks
from agentrewind_cli.engine.matching.tool_outputs import ToolOutputs, parsed_patterns
from agentrewind_cli.engine.noise.headers import counted_headers
from agentrewind_cli.engine.redaction.credentials import without_credentials
from agentrewind_cli.engine.redaction.texts import as_text
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import ROUTE_ALIAS, Checkpoint, Entropy, Event, HttpCall, Request, ToolCall
from agentrewind_cli.session.limits import MAX_DEPTH, MEMORY_BUDGET
from agentrewind_cli.session.placeholders import OPENING

WHOLE_BODY = "$"
TOOL_OUTPUT = "tool output"
OBJECT = "self"
"""Under this key, a wrapped method's object is stored in the call's arguments and in its `extra`."""
_GIVEN = "$given"
"""Under this key, the object has its fields as they were before wrapped methods changed them."""
_NO_PATHS: jsonpath.JsonPaths = frozenset()
_NOT_JSON = object()


class Part(Struct, eq=False):
    """One message, tool or parameter, in the form in which it is compared."""

    source: bytes
    paths: jsonpath.JsonPaths
    reducer: "Reducer"
    text: str
    """The canonical JSON, with a marker in place of each value in `masked`."""
    masked: list[Masked]
    digest: bytes
    has_placeholder: bool
    ignored: list[tuple[str, bytes | str]]
    """Each noise rule that applied, with what it left out."""
    field: str

    def kept(self) -> Any:
        """A new copy of its value, without the fields that are ignored."""
        return jsonpath.prune(_parsed(self.source), self.paths)


class CallShape(Struct):
    head: Part
    """The endpoint and headers of a request, or the kind and name of another event."""
    members: dict[str, Part | list[Part]]
    left_out: list[Part] = []
    """The top-level fields that a noise rule leaves out completely."""

    def differing_noise(self, other: "CallShape") -> set[str]:
        """For two shapes that match, returns the noise rules without which they would not."""
        pairs = ((ours, theirs) for ours, theirs in zip(self.parts(), other.parts(), strict=True) if ours is not theirs)
        sides = [(ours.ignored, theirs.ignored) for ours, theirs in pairs]
        ours, theirs = ([each for part in shape.left_out for each in part.ignored] for shape in (self, other))
        return {rule for old, new in (*sides, (ours, theirs)) if old != new for rule, _ in set(old) ^ set(new)}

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


_Members = tuple[dict[str, Part | list[Part]], list[Part]]


class Reducer:
    """Reduces JSON to parts under one set of noise rules, and remembers the results."""

    def __init__(self, noise: Noise, folders: Sequence[str], ordering: Codec | None = None) -> None:
        """The codec `ordering` says where the order of keys counts."""
        self._ordering = ordering
        in_head = [path for path in noise.paths if path.startswith(("query.", "header."))]
        self.head_paths = frozenset(map(jsonpath.parse, in_head))
        self.body_paths = frozenset(jsonpath.parse(path) for path in noise.paths if path not in in_head)
        self.masks = Masks(noise, folders)
        self._rules = [(jsonpath.parse(path), path) for path in noise.paths]
        self._parts: dict[tuple[jsonpath.JsonPaths, str], dict[bytes, Part]] = {}
        self._size = 0

    def part(self, source: bytes, paths: jsonpath.JsonPaths, field: str = "") -> Part:
        """`field` is the key of the value, if it has one. Some masks depend on the key."""
        known = self._parts.setdefault((paths, field), {})
        if (part := known.get(source)) is None:
            self._size += len(source)
            if self._size > MEMORY_BUDGET:
                self._parts, self._size = {}, 0
            part = known[source] = self._reduce(source, paths, field)
        return part

    def items(self, sources: list[bytes], paths: jsonpath.JsonPaths) -> list[Part]:
        if any(isinstance(path[0][1], int) for path in paths):
            return [self.part(source, jsonpath.descend(paths, index)) for index, source in enumerate(sources)]
        below = jsonpath.descend(paths, 0)
        known = self._parts.setdefault((below, ""), {})
        return [known.get(source) or self.part(source, below) for source in sources]

    def _reduce(self, source: bytes, paths: jsonpath.JsonPaths, field: str) -> Part:
        masked: list[Masked] = []
        value = _parsed(source)
        kept = None if () in paths else jsonpath.prune(value, paths)
        compared = self._ordering.with_key_order(field, kept) if self._ordering and field else kept
        if compared is not kept:  # A rule may name what the codec has added.
            value, kept = compared if kept == value else value, jsonpath.prune(compared, paths)
        canonical = jsonio.dumps(self.masks.blur(kept, masked, field), sort_keys=True)
        text = canonical.decode()
        ignored: list[tuple[str, bytes | str]] = [(mask, f"{at} {found}") for at, (mask, found) in enumerate(masked)]
        if () in paths or (paths and kept != value):
            ignored += ((self._rule_for(path, field), found) for path in paths for found in _named_by(path, value))
        digest = hashlib.sha256(canonical).digest()[:16]
        return Part(source, paths, self, text, masked, digest, OPENING in text, ignored, field)

    def _rule_for(self, rest: jsonpath.JsonPath, field: str) -> str:
        """Returns the rule whose path ends in `rest`."""
        if not rest and field:
            return jsonpath.child("$", field)
        return next((text for path, text in self._rules if path[len(path) - len(rest) :] == rest), "$")


class Shapes:
    """Makes the shapes of events. `noise` is the user's, and each codec adds its own.

    Only what the `recorded` events kept is compared. If they were `imported`, they have no headers or routes.
    """

    def __init__(
        self,
        registry: Registry,
        noise: Noise | None = None,
        folders: Sequence[str] = (),
        *,
        recorded: Sequence[Event] | None = None,
        imported: bool = False,
    ) -> None:
        self._registry = registry
        self._noise = noise or Noise()
        self._folders = folders
        self._is_imported = imported
        requests = (event.request for event in recorded or () if isinstance(event, HttpCall))
        self._lacks_headers = any(request and request.noise is None for request in requests)
        tools = [event for event in recorded or () if isinstance(event, ToolCall)]
        self._without_object = {tool.name for tool in tools} - {tool.name for tool in tools if _has_object(tool)}
        self._with_shared_object = {name for tool in tools for name in tool.extra.get(OBJECT, {}).get("sharedBy", ())}
        self._commands = _commands_of_namesakes(tools)
        self._reducers: dict[Codec | None, Reducer] = {}
        self.outputs = ToolOutputs(self._noise, registry, recorded or ())
        self.reducer(None)  # This reports an invalid rule before the run starts.

    def headers(self, request: Request, codec: Codec | None) -> dict[str, str]:
        """Returns the headers that are compared."""
        if self._lacks_headers or request.noise is None:
            significant = codec.significant_headers if codec and not self._is_imported else ()
            return {name: request.headers[name] for name in significant if name in request.headers}
        headers = counted_headers(request, codec, self._registry)
        kind = headers.pop("content-type", "").partition(";")[0].strip().lower()
        return headers | {"content-type": kind} if kind and request.method not in ("GET", "HEAD", "DELETE") else headers

    def of(self, event: Event) -> Iterator[CallShape]:
        """Yields the shapes that match the event. The first is the most exact, and a live call has to fit that one."""
        if isinstance(event, HttpCall):
            yield from map(self.of_request, requests_of(event))
        elif isinstance(event, ToolCall) and not event.observed:
            args = event.args
            if event.name in self._without_object and _has_object(event):
                args = {name: value for name, value in args.items() if name != OBJECT}
            elif _has_object(event) and isinstance(fields := args[OBJECT], dict):
                args = args | {OBJECT: _compared_fields(fields, event.name in self._with_shared_object)}
            yield from (self._of_value(head, args) for head in self._heads_of(event))
        elif isinstance(event, Checkpoint):
            yield self._of_value({"checkpoint": event.name}, event.state)
        elif isinstance(event, Entropy) and not event.automatic:
            yield self._of_value({"draw": event.source, "key": event.key}, {})

    def reducer(self, codec: Codec | None) -> Reducer:
        if codec not in self._reducers:
            noise = self._noise + codec.noise if codec else self._noise
            # Other recorders may have sorted the keys.
            self._reducers[codec] = Reducer(noise, self._folders, None if self._is_imported else codec)
        return self._reducers[codec]

    def _heads_of(self, call: ToolCall) -> list[dict[str, str]]:
        """An MCP server's name counts. So does its command if the recording knows it, as servers may share a name."""
        head = {"tool": call.name}
        if not _is_for_a_server(call):
            return [head]
        recorded = self._commands.get(call.site)
        if recorded is None:
            return [head | {"server": call.site}]
        known = [command for command in _commands_of(call) if command in recorded]
        return [head | {"server": f"{call.site} ({command})"} for command in (*known, "a command that is not known")]

    def _of_value(self, head: dict[str, str], value: Any) -> CallShape:
        reducer = self.reducer(None)
        return CallShape(
            reducer.part(jsonio.dumps(head), _NO_PATHS), *members_of(reducer, value, {}, reducer.body_paths)
        )

    def of_request(self, request: Request) -> CallShape:
        codec = self._registry.codec_for(request)
        reducer = self.reducer(codec)
        query: dict[str, list[str]] = {}
        path = without_credentials(request, self._registry.secret_headers) if "?" in request.path else ""
        for name, value in parse_qsl(path.partition("?")[2], True, errors="surrogateescape"):
            query.setdefault(name, []).append(value)
        if self._lacks_headers:
            query = {name: values for name, values in query.items() if not _was_not_kept(name, request)}
        lists = ("cookie", *(codec.significant_headers if codec else ()))
        headers = self.headers(request, codec)
        hidden = self.outputs.hidden(request) if self.outputs.are_ignored else request
        members, left_out = _body_members(reducer, hidden, may_be_rpc=codec is None)
        if hidden is not request:  # Of two calls that fit, the one with the same results wins.
            results = hash(tuple(each.output.source for each in self.outputs.of(request)))
            left_out.append(_noise_part(reducer, TOOL_OUTPUT, results))
        if jsonrpc.SESSION_HEADER in headers:  # Clients that start at the same time may get each other's session.
            left_out.append(_noise_part(reducer, jsonrpc.SESSION, headers[jsonrpc.SESSION_HEADER]))
            headers = headers | {jsonrpc.SESSION_HEADER: ""}
        head = {
            "method": request.method,
            "endpoint": self._imported_endpoint(request) if self._is_imported else _endpoint(request),
            "query": query,
            "header": {
                name: sorted(word.strip() for word in re.split("[,;]", value)) if name in lists else value
                for name, value in headers.items()
            },
        }
        return CallShape(reducer.part(jsonio.dumps(head), reducer.head_paths), members, left_out)

    def _imported_endpoint(self, request: Request) -> str:
        """Drops the route and the base path, such as `/v1` or `/v1beta/openai`, which depend on the base URL."""
        route = request.route.partition(ROUTE_ALIAS)[0]
        if request.method == "POST" or route in self._registry.providers or self._registry.provider_at(route):
            return re.sub(r"^.*?/v\d\w*(?:/openai)?(?=/)", "", request.endpoint)
        return _endpoint(request)


def check_rules(noise: Noise) -> None:
    """Raises an error for a rule that is not valid."""
    Reducer(noise, ())
    parsed_patterns(noise)


def requests_of(event: Event) -> list[Request]:
    """The requests that a call answers. There are several if a fork changed it."""
    return list(filter(None, (event.request, event.override, event.variant))) if isinstance(event, HttpCall) else []


def _parsed(source: bytes) -> Any:
    value = jsonio.loads_exactly(source, _NOT_JSON)
    is_unreadable = value is _NOT_JSON or (len(source) > 2 * MAX_DEPTH and jsonio.is_too_deep(value))
    return as_text(source) if is_unreadable else value


def _is_for_a_server(call: ToolCall) -> bool:
    return call.category == "mcp" and call.lane.startswith("mcp-")


def _commands_of(call: ToolCall) -> list[str]:
    """The MCP wrapper's lane has a checksum of the server's command, and may have one that leaves out its folders."""
    checksums = call.lane.split("-")[1:]
    return [f"{kind} {each}" for kind, each in zip(("checksum", "checksum without folders"), checksums, strict=False)]


def _commands_of_namesakes(tools: Sequence[ToolCall]) -> dict[str, set[str]]:
    """For each name that several MCP servers share, their commands."""
    servers: dict[str, dict[str, list[str]]] = {}
    for tool in filter(_is_for_a_server, tools):
        servers.setdefault(tool.site, {})[tool.lane] = _commands_of(tool)
    return {name: set().union(*lanes.values()) for name, lanes in servers.items() if len(lanes) > 1}


def _has_object(call: ToolCall) -> bool:
    return isinstance(call.args, dict) and OBJECT in call.args


def _compared_fields(fields: dict[str, Any], is_shared: bool) -> dict[str, Any]:
    """Threads change a shared object in another order in each run, so its first state is compared."""
    own = {name: value for name, value in fields.items() if name != _GIVEN}
    if not is_shared:
        return own
    given = fields.get(_GIVEN)
    compared = own | given if isinstance(given, dict) else own
    return {name: value for name, value in compared.items() if value is not None}


def _was_not_kept(name: str, request: Request) -> bool:
    """A request that was stored without its headers also lacks these query keys, whatever their values."""
    return name.lower() in ("sig", "signature") or (name == "key" and "/models" in request.endpoint)


def _named_by(path: jsonpath.JsonPath, value: Any) -> list[bytes]:
    return [jsonio.dumps(found, sort_keys=True) for found in jsonpath.select(value, frozenset([path]))]


def _endpoint(request: Request) -> str:
    # It depends on the client's settings whether `/v1` is in the base URL or in the path.
    return request.route.partition(ROUTE_ALIAS)[0] + re.sub(r"^/v1(?=/)", "", request.endpoint)


def _noise_part(reducer: Reducer, rule: str, value: Any) -> Part:
    return replace(reducer.part(b"null", _NO_PATHS), ignored=[(rule, jsonio.dumps(value, sort_keys=True))])


def _body_members(reducer: Reducer, request: Request, *, may_be_rpc: bool) -> _Members:
    if may_be_rpc and jsonrpc.MARK in request.body.data:
        document = _parsed(request.body.data)
        if noise := jsonrpc.take_noise(document):
            members, left_out = members_of(reducer, document, {}, reducer.body_paths)
            return members, left_out + [_noise_part(reducer, rule, values) for rule, values in noise.items()]
    if split := request.body.split():
        try:
            cut = {member.key: member.items if member.is_list else member.items[0] for member in split.members}
            return members_of(reducer, split.skeleton(jsonio.loads_exactly), cut, reducer.body_paths)
        except ValueError:
            pass
    data = request.body.data
    if boundary := re.search(r'boundary="?([^";]+)', request.headers.get("content-type", "")):
        data = data.replace(boundary[1].encode("utf-8", "replace"), b"BOUNDARY")
    value = jsonio.loads_exactly(data)
    if isinstance(value, dict):
        return members_of(reducer, value, {}, reducer.body_paths)
    return {WHOLE_BODY: reducer.part(data, reducer.body_paths)} if data else {}, []


def members_of(
    reducer: Reducer, value: Any, cut: dict[str, list[bytes] | bytes], ignored: jsonpath.JsonPaths
) -> _Members:
    """Returns the compared and the ignored fields. `cut` has the bytes of those fields that are not yet parsed."""
    if not isinstance(value, dict):
        return {WHOLE_BODY: reducer.part(jsonio.dumps(value), ignored)}, []
    members: dict[str, Part | list[Part]] = {}
    left_out = []
    for key in sorted(value):
        paths = jsonpath.descend(ignored, key)
        source, item = cut.get(key), value[key]
        if () in paths:
            whole = b"[%b]" % b",".join(source) if isinstance(source, list) else source or jsonio.dumps(item)
            left_out.append(reducer.part(whole, frozenset([()]), key))
            continue
        if isinstance(source, bytes) and source.startswith(b"["):
            item, source = jsonio.loads_exactly(source, as_text(source)), None
        if source is None:
            source = [jsonio.dumps(each) for each in item] if isinstance(item, list) else jsonio.dumps(item)
        members[key] = reducer.items(source, paths) if isinstance(source, list) else reducer.part(source, paths, key)
    return members, left_out
