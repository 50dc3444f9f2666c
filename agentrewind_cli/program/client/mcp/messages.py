"""JSON-RPC messages as the arguments and endings of tool calls, and back. Nothing here does I/O."""

import json
import os
import re
import shlex
import zlib
from collections.abc import Sequence
from typing import Any

from agentrewind_cli.engine.jsonrpc import (
    HANDSHAKES,
    LISTEN,
    META_NOISE,
    RESERVED,
    SUBSCRIPTION,
    TOKEN,
    RpcMessage,
    meta_of,
    params_of,
)

CALL_TOOL = "tools/call"
UNRECORDED = ("ping", "roots/list")
"""Methods that are not recorded. Timers decide when they are sent, and a replay has no server to answer."""

QUESTION = "$question"
"""The result of a call that the server interrupted with a request of its own."""
ANSWER = "$answer"
"""Marks the call that continues an interrupted one with the client's answer."""
LISTENING = "$listening"
"""The result of a subscription, which the server acknowledges and then leaves open."""
SERVER_EXIT = "ServerExit"
UNANSWERED = "Unanswered"

_RPC_ERROR = "JsonRpcError"
_INTERNAL_ERROR = -32603
_LAUNCHER = re.compile(r"python\d*|node|npx|uvx?|bunx?|deno|tsx|pipx|docker|run|env|sh|bash|\s*")
_FOLDERS = re.compile(r"(?<![^\s=\"'])(?:[A-Za-z]:)?[/\\](?:\S*[/\\])?")


def server_name(command: Sequence[str]) -> str:
    """The first word that is no launcher, without the folder and version, which differ between machines."""
    words = [os.path.basename(word) for word in command if not word.startswith("-") and "=" not in word]
    for word in words:
        stem = os.path.splitext(word.partition("@")[0])[0]
        if not _LAUNCHER.fullmatch(stem):
            return stem.split()[0]
    return "mcp"


def lane_of(command: Sequence[str]) -> str:
    """Tells apart servers that share a name: by the command, and by the command without the folders of this machine."""
    forms = command, [_FOLDERS.sub("", word) for word in command]
    return "-".join(["mcp", *(f"{zlib.crc32(os.fsencode(shlex.join(form))) & 0xFFFF:04x}" for form in forms)])


def line_of(message: RpcMessage) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode() + b"\n"


def subscription_of(notification: RpcMessage) -> Any:
    return meta_of(notification).get(SUBSCRIPTION)


def call_for(request: RpcMessage, server: str) -> tuple[str, Any]:
    """The name and arguments that the request is matched by."""
    method, params = request["method"], dict(params_of(request))
    params.pop("_meta", None)
    if method in HANDSHAKES:  # A newer release of the client is no drift.
        version = params.get("protocolVersion") or meta_of(request).get(f"{RESERVED}protocolVersion")
        return f"{server}:{method}", {"protocolVersion": version}
    if meta := {key: value for key, value in meta_of(request).items() if key not in {TOKEN, *META_NOISE}}:
        params["_meta"] = meta
    name, arguments = params.get("name"), params.get("arguments") or {}
    if method != CALL_TOOL or not (name and isinstance(name, str) and isinstance(arguments, dict)):
        return f"{server}:{method}", params if isinstance(request.get("params"), dict | None) else request["params"]
    rest = {key: value for key, value in params.items() if key not in ("name", "arguments")}
    return name, arguments | ({"$params": rest} if rest else {})


def ending_of(response: RpcMessage) -> RpcMessage:
    if "error" in response:
        error = response["error"]
        return {"error": {"type": _RPC_ERROR, "message": str(_object(error).get("message", "")), "data": error}}
    result = response.get("result")
    if _object(result).get("isError") is not True:
        return {"result": result}
    content = _object(result).get("content")
    texts = [str(_object(part).get("text", "")) for part in content] if isinstance(content, list) else []
    return {"result": result, "error": {"message": "\n".join(texts)}}


def response_to(request: RpcMessage, ending: RpcMessage) -> RpcMessage:
    error, result = ending.get("error"), ending.get("result")
    if error and error.get("type") == _RPC_ERROR:
        return {"id": request["id"], "error": error.get("data")}
    if request["method"] == CALL_TOOL and not _is_tool_result(result, ending):
        result = _tool_result(error["message"] if error else result, is_error=bool(error))
    elif error and result is None:
        return refusal(request, error["message"])
    return {"id": request["id"], "result": result}


def refusal(request: RpcMessage, reason: str) -> RpcMessage:
    return {"id": request["id"], "error": {"code": _INTERNAL_ERROR, "message": f"agentrewind: {reason}"}}


def stored(notification: RpcMessage, request: RpcMessage) -> RpcMessage:
    """The notification as it is stored: without the progress token, which differs in each run."""
    params = params_of(notification)
    kept = {key: value for key, value in notification.items() if key != "jsonrpc"}
    if TOKEN in params and params[TOKEN] == meta_of(request).get(TOKEN):
        kept["params"] = params | {TOKEN: None}
    if request["method"] == LISTEN and subscription_of(notification) == request["id"]:
        kept["params"] = params | {"_meta": meta_of(notification) | {SUBSCRIPTION: None}}
    return kept


def served(notification: RpcMessage, request: RpcMessage) -> RpcMessage | None:
    """The notification as it is replayed. None if it reports progress that the request did not ask for."""
    params = params_of(notification)
    if params.get(TOKEN, "") is None:
        token = meta_of(request).get(TOKEN)
        return None if token is None else notification | {"params": params | {TOKEN: token}}
    if meta_of(notification).get(SUBSCRIPTION, "") is None:
        return notification | {"params": params | {"_meta": meta_of(notification) | {SUBSCRIPTION: request["id"]}}}
    return notification


def _is_tool_result(result: object, ending: RpcMessage) -> bool:
    """Whether it has the form of an MCP tool result. A fork may put in a result of any form."""
    is_recorded = ending.get("provenance") != "stub" and isinstance(result, dict)
    return is_recorded or isinstance(_object(result).get("content"), list)


def _tool_result(value: Any, *, is_error: bool) -> RpcMessage:
    content = [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]
    structured = {} if is_error else {"structuredContent": value if isinstance(value, dict) else {"result": value}}
    return {"content": content, **structured, "isError": is_error, "resultType": "complete"}


def _object(value: object) -> RpcMessage:
    return value if isinstance(value, dict) else {}
