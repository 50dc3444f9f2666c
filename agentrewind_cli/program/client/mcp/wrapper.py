"""One client's conversation with one server, of which the recording may give any part."""

import asyncio
import contextlib
import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from agentrewind_cli.engine import jsonrpc
from agentrewind_cli.engine.jsonrpc import RpcMessage
from agentrewind_cli.errors import RewindError
from agentrewind_cli.program.client.connection import JsonAnswer, ask, ask_lines, possible_secrets
from agentrewind_cli.program.client.exec import failure_to_start
from agentrewind_cli.program.client.mcp import messages
from agentrewind_cli.program.client.mcp.server_process import ServerProcess, read_lines
from agentrewind_cli.program.process import ends_a_process, handling_signals

_SETS_UP_A_SERVER = ("initialize", "notifications/initialized", "logging/setLevel", "resources/subscribe")
_OWN_ID = "agentrewind-"


@dataclass
class _Call:
    request: RpcMessage
    task: "asyncio.Task[None] | None" = None
    """The request to the gateway, until that has answered."""
    id: int | None = None
    """The gateway's id for the call, while the server works on it."""
    is_live: bool = False
    answered_as: int | None = None
    """The gateway's id for the call, after the server has answered it."""


async def serve(url: str, name: str | None, command: list[str]) -> int:
    wrapper = _Wrapper(url, name or messages.server_name(command), command)
    with handling_signals(wrapper.on_signal):
        return await wrapper.run()


class _Wrapper:
    def __init__(self, url: str, name: str, command: list[str]) -> None:
        self._url, self._name, self._command = url, name, command
        lane = messages.lane_of(command)
        self._headers = {"x-agentrewind-site": quote(name, errors="replace"), "x-agentrewind-lane": lane}
        self._server: ServerProcess | None = None
        self._calls: dict[Any, _Call] = {}
        """The open calls, by the id of the client's request."""
        self._questions: dict[Any, _Call] = {}
        """The calls that wait for the client to answer a request of the server, by that request's id."""
        self._last_answered: _Call | None = None
        """The call with which a notification between calls is stored."""
        self._subscriptions: dict[Any, _Call] = {}
        self._asking: dict[asyncio.Task[None], _Call] = {}
        """The open requests to the gateway. One stays open for as long as it has notifications to give."""
        self._set_up: list[RpcMessage] = []
        """The messages that a server has missed if it starts late, in a fork."""
        self._events: asyncio.Queue[Callable[[], Any]] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        self._is_recording = False
        self._has_input = True
        self._was_told_to_end = False
        self._status: int | None = None

    async def run(self) -> int:
        """Runs until the server or the client ends, and returns the exit status."""
        self._is_recording = ask(self._url, "run")["mode"] == "record"
        # Not sys.stdin: a thread that holds its lock makes the interpreter abort at exit.
        read_lines(open(0, "rb", closefd=False), self._later(self._from_client))  # noqa: SIM115
        try:
            while self._status is None:
                (await self._events.get())()
                await asyncio.sleep(0)  # A new request reaches the gateway before the next message can cancel it.
                if not self._has_input and all(map(_is_subscription, self._asking.values())):
                    if self._server is None:
                        return self._status or 0
                    self._server.close_input()
            return self._status
        finally:
            if self._server:
                self._server.close_input()

    def on_signal(self, number: int) -> None:
        if self._server:
            self._was_told_to_end = self._was_told_to_end or ends_a_process(number)
            self._server.signal(number)
        elif ends_a_process(number):
            self._later(self._on_exit)(128 + number)

    def _later(self, handle: Callable[[Any], object]) -> Callable[[Any], None]:
        """Wraps a handler so that other threads can call it. It then runs in the event loop."""

        def put(value: Any) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._events.put_nowait, functools.partial(handle, value))

        return put

    def _from_client(self, line: bytes) -> None:
        self._has_input = bool(line)
        batch = jsonrpc.parse(line)
        if not batch and self._server:
            self._server.send(line)
        for message in batch:
            self._client_message(message, messages.line_of(message) if line.lstrip().startswith(b"[") else line)

    def _client_message(self, message: RpcMessage, line: bytes) -> None:
        method = message.get("method")
        if method in _SETS_UP_A_SERVER and not self._server:
            self._set_up.append(message)
        if method is None and (call := self._questions.pop(message["id"], None)):
            answer = {key: message[key] for key in ("result", "error") if key in message}
            self._begin(call, {messages.ANSWER: answer}, line)
        elif jsonrpc.is_request(message) and method not in messages.UNRECORDED:
            if method in jsonrpc.HANDSHAKES:  # A client gives up on a slow server's handshake without a word.
                for earlier in [call for call in self._calls.values() if call.request["method"] in jsonrpc.HANDSHAKES]:
                    self._cancel(earlier)
            self._begin(_Call(message), messages.call_for(message, self._name)[1], line)
        else:
            cancelled = jsonrpc.params_of(message).get("requestId") if method == jsonrpc.CANCELLED else None
            if isinstance(cancelled, str | int) and cancelled in self._calls:
                self._cancel(self._calls[cancelled])
            if self._server:
                self._server.send(line)
            elif jsonrpc.is_request(message):
                _tell_client({"id": message["id"], "result": {}})

    def _begin(self, call: _Call, args: Any, line: bytes) -> None:
        self._calls[call.request["id"]] = call
        name = messages.call_for(call.request, self._name)[0]
        begin = {"name": name, "args": args, "category": "mcp", "notices": True, "env": possible_secrets()}

        async def in_its_turn() -> None:
            try:
                async for answer in ask_lines(self._url, "tool/begin", begin, self._headers):
                    self._events.put_nowait(functools.partial(self._from_gateway, call, answer, line))
            except RewindError as error:
                self._events.put_nowait(functools.partial(self._refuse, call, str(error)))

        if not self._is_recording:
            call.task = asyncio.create_task(in_its_turn())
            self._asking[call.task] = call
            call.task.add_done_callback(self._later(self._asking.pop))
            return
        try:  # Here the answer comes at once, and waiting for it keeps the client's messages in order.
            self._carry_out(call, ask(self._url, "tool/begin", begin, self._headers), line)
        except RewindError as error:
            self._refuse(call, str(error))

    def _from_gateway(self, call: _Call, answer: JsonAnswer, line: bytes) -> None:
        if answer["action"] == "notice":
            _notify(answer["data"], call.request)
        elif call.task:
            self._carry_out(call, answer, line)

    def _carry_out(self, call: _Call, answer: JsonAnswer, line: bytes) -> None:
        call.task = None
        if answer["action"] != "run":
            return self._play(call, answer)
        call.id = answer["id"]
        if not call.is_live and not jsonrpc.is_request(jsonrpc.parse(line)[0]):
            problem = "The server cannot take over in the middle of a recorded call."
            return self._respond(call, messages.refusal(call.request, problem))
        call.is_live = True
        if server := self._server or self._start(answer["url"], call.request):
            server.send(line)

    def _play(self, call: _Call, ending: JsonAnswer) -> None:
        for notification in ending.get("stream") or ():
            _notify(notification, call.request)
        result, failure = ending.get("result"), ending.get("error") or {}
        call.is_live = False
        if isinstance(result, dict) and messages.QUESTION in result:
            self._questions[result[messages.QUESTION]["id"]] = call
            return _tell_client(result[messages.QUESTION])
        self._calls.pop(call.request["id"], None)
        if failure.get("type") == messages.SERVER_EXIT:
            self._status = failure["data"] if isinstance(failure.get("data"), int) else 1
        elif failure.get("type") != messages.UNANSWERED and result != {messages.LISTENING: True}:
            _tell_client(messages.response_to(call.request, ending))

    def _start(self, inner_url: str, first: RpcMessage) -> ServerProcess | None:
        try:
            on_line, on_exit = self._later(self._from_server), self._later(self._on_exit)
            self._server = ServerProcess(self._command, self._url, inner_url, on_line, on_exit)
        except OSError as error:
            status, problem = failure_to_start(self._command[0], error)
            sys.stderr.buffer.write(problem)
            self._on_exit(status)
            return None
        for number, message in enumerate(self._set_up):
            if message is not first:
                self._server.send(messages.line_of(message | ({"id": f"{_OWN_ID}{number}"} if "id" in message else {})))
        return self._server

    def _from_server(self, line: bytes) -> None:
        batch = jsonrpc.parse(line)
        for message in batch:
            if "method" not in message and str(message["id"]).startswith(_OWN_ID):
                return
            self._server_message(message)
        _write(line)

    def _server_message(self, message: RpcMessage) -> None:
        if "method" not in message:
            if (call := self._calls.get(message["id"])) and call.is_live:
                self._end(self._calls.pop(message["id"]), messages.ending_of(message))
        elif message["method"] not in messages.UNRECORDED:
            if not jsonrpc.is_request(message):
                self._keep_notification(message)
            elif call := self._call_behind(message):
                self._questions[message["id"]] = call
                self._end(call, {"result": {messages.QUESTION: message}})

    def _keep_notification(self, message: RpcMessage) -> None:
        subscribed = self._subscriptions.get(repr(messages.subscription_of(message)))
        if (call := subscribed or self._call_behind(message) or self._last_answered) is None:
            return
        stored, id = messages.stored(message, call.request), call.answered_as if call.id is None else call.id
        ask(self._url, "tool/notice", {"id": id, "text": message["method"], "data": stored}, self._headers)
        if call.id is not None and _is_subscription(call):
            self._subscriptions[repr(call.request["id"])] = call
            self._end(self._calls.pop(call.request["id"]), {"result": {messages.LISTENING: True}})

    def _call_behind(self, message: RpcMessage) -> _Call | None:
        """The call that a server's message belongs to. If the message names none, the newest is the best guess."""
        running = [call for call in self._calls.values() if call.id is not None]
        token, subscription = jsonrpc.params_of(message).get(jsonrpc.TOKEN), messages.subscription_of(message)
        for call in running:
            if token is not None and token == jsonrpc.meta_of(call.request).get(jsonrpc.TOKEN):
                return call
            if subscription is not None and subscription == call.request["id"]:
                return call
        return next((call for call in reversed(running) if not _is_subscription(call)), None)

    def _on_exit(self, status: int) -> None:
        kind = messages.SERVER_EXIT if self._has_input and not self._was_told_to_end else messages.UNANSWERED
        for call in self._calls.values():
            self._end(call, {"error": {"type": kind, "message": f"The server exited with {status}.", "data": status}})
        self._status = status

    def _cancel(self, call: _Call) -> None:
        del self._calls[call.request["id"]]
        if call.task:
            call.task.cancel()
            call.task = None
        self._end(call, {"cancelled": True})

    def _respond(self, call: _Call, response: RpcMessage) -> None:
        self._end(self._calls.pop(call.request["id"]), messages.ending_of(response))
        _tell_client(response)

    def _refuse(self, call: _Call, reason: str) -> None:
        self._calls.pop(call.request["id"], None)
        _tell_client(messages.refusal(call.request, reason))

    def _end(self, call: _Call, ending: RpcMessage) -> None:
        if call.id is not None:
            ask(self._url, "tool/end", {"id": call.id, **ending})
            if not ending.get("cancelled"):
                call.answered_as, self._last_answered = call.id, call
            call.id = None


def _is_subscription(call: _Call) -> bool:
    return bool(call.request["method"] == jsonrpc.LISTEN)


def _notify(notification: object, request: RpcMessage) -> None:
    if isinstance(notification, dict) and (message := messages.served(notification, request)):
        _tell_client(message)


def _tell_client(message: RpcMessage) -> None:
    _write(messages.line_of(message))


def _write(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()
