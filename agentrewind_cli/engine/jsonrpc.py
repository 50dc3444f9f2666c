"""JSON-RPC messages, and which parts of them differ between runs. MCP speaks them over stdio and over HTTP."""

import json
import math
from typing import Any

RpcMessage = dict[str, Any]

MARK = b'"jsonrpc"'
CANCELLED = "notifications/cancelled"
HANDSHAKES = ("initialize", "server/discover")
LISTEN = "subscriptions/listen"
SESSION_HEADER = "mcp-session-id"
TOKEN = "progressToken"
RESERVED = "io.modelcontextprotocol/"
SUBSCRIPTION = RESERVED + "subscriptionId"

_ABOUT_THE_CLIENT = ("clientInfo", "clientCapabilities", "protocolVersion", "logLevel")
META_NOISE = {"traceparent", "tracestate", "baggage", *(RESERVED + key for key in _ABOUT_THE_CLIENT)}

IDS, CLIENT, SESSION = "JSON-RPC ids", "MCP client", "MCP session"
"""The names under which a replay counts what it forgave."""


def parse(data: bytes | str) -> list[RpcMessage]:
    """The messages in a document: one, several for a batch, or none if it is not JSON-RPC."""
    try:
        return messages_in(json.loads(data))
    except (ValueError, RecursionError):
        return []


def messages_in(document: object) -> list[RpcMessage]:
    items: list[Any] = document if isinstance(document, list) else [document]
    return items if all(map(_is_message, items)) else []


def is_request(message: RpcMessage) -> bool:
    return "method" in message and "id" in message


def params_of(message: RpcMessage) -> RpcMessage:
    return _object(message.get("params"))


def meta_of(message: RpcMessage) -> RpcMessage:
    return _object(params_of(message).get("_meta"))


def take_noise(document: Any) -> dict[str, list[Any]]:
    """Takes out of a client's document what is not compared, and returns that by rule.

    An id or a token leaves a blank, because it matters whether an answer or a report of progress is asked for.
    """
    noise: dict[str, list[Any]] = {IDS: [], CLIENT: []}
    messages = messages_in(document)
    if not messages or any(message.get("jsonrpc") != "2.0" for message in messages):
        return {}
    for message in messages:
        method, params, meta = message.get("method"), params_of(message), meta_of(message)
        # The id in a client's answer is the server's, so it is compared.
        ids = ((message if method else {}, "id"), (meta, TOKEN), (params if method == CANCELLED else {}, "requestId"))
        for holder, key in ids:
            if holder.get(key) is not None:
                noise[IDS].append(holder[key])
                holder[key] = ""
        if method in HANDSHAKES:
            noise[CLIENT] += (params.pop(key, None) for key in ("clientInfo", "capabilities"))
        noise[CLIENT] += ([key, meta.pop(key)] for key in sorted(META_NOISE & meta.keys()))
        if params.get("_meta") == {}:
            del params["_meta"]
        if message.get("params") == {}:
            del message["params"]
    return noise


def id_shift(recorded: bytes, live: bytes) -> float | None:
    """By how much a request's id has moved. It is infinite if the ids are not counted, and None if there is no id."""
    if MARK not in live:
        return None
    old, new = (next((each["id"] for each in parse(data) if is_request(each)), None) for data in (recorded, live))
    if old is None or new is None:
        return None
    if isinstance(old, int) and isinstance(new, int):
        return new - old
    return 0 if old == new else math.inf


class Renumbering:
    """Pairs a client's recorded ids and progress tokens with its live ones, and puts these into a server's messages."""

    def __init__(self) -> None:
        self._ids: dict[str, Any] = {}
        self._tokens: dict[str, Any] = {}

    def learn(self, recorded: list[RpcMessage], live: list[RpcMessage]) -> None:
        for old, new in zip(recorded, live, strict=False):
            if is_request(old):
                self._ids[repr(old["id"])] = new.get("id")
            if TOKEN in meta_of(old):
                self._tokens[repr(meta_of(old)[TOKEN])] = meta_of(new).get(TOKEN)

    def apply(self, text: str) -> str:
        """Returns the very same text if no id in it has changed."""
        messages = parse(text)
        is_changed = False
        for message in messages:
            for holder, key, twins in (
                ({} if "method" in message else message, "id", self._ids),
                (params_of(message), TOKEN, self._tokens),
                (meta_of(message), SUBSCRIPTION, self._ids),
                (_object(_object(message.get("result")).get("_meta")), SUBSCRIPTION, self._ids),
            ):
                if key in holder and (twin := twins.get(repr(holder[key]), holder[key])) != holder[key]:
                    holder[key], is_changed = twin, True
        if not is_changed:
            return text
        return json.dumps(messages if text.lstrip().startswith("[") else messages[0], separators=(",", ":"))


def _is_message(item: object) -> bool:
    if not isinstance(item, dict) or not isinstance(item.get("id"), str | int | float | None):
        return False
    return isinstance(item["method"], str) if "method" in item else "id" in item


def _object(value: object) -> RpcMessage:
    return value if isinstance(value, dict) else {}
