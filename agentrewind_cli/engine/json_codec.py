"""A base class for the codecs of JSON formats, and functions that build their requests and responses."""

import contextlib
import re
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

from msgspec.structs import replace

from agentrewind_cli.engine.interfaces import Codec, Overrides
from agentrewind_cli.engine.json_texts import TextEditor
from agentrewind_cli.engine.streams import is_stream, read_documents
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Prompt, PromptMessage, Reply, Request, Response
from agentrewind_cli.session.json_values import as_object, as_objects, as_text

_LONGEST_EXCERPT = 500


class JsonCodec(Codec):
    """A format whose request is one JSON object, and whose response is one or a stream of them."""

    model_in_path: str = ""
    """A regular expression whose one group is the model, for the hosts that name it in the path."""

    @abstractmethod
    def read_prompt(self, body: dict[str, Any]) -> Prompt:
        """Returns the messages, tools and parameters."""

    @abstractmethod
    def read_reply(self, documents: list[dict[str, Any]], streamed: bool) -> Reply: ...

    @abstractmethod
    def set_system(self, body: dict[str, Any], system: str) -> None: ...

    @abstractmethod
    def set_tool_results(self, body: dict[str, Any], results: Mapping[str, str]) -> None: ...

    def append_system(self, body: dict[str, Any], text: str) -> None:
        """A format whose system prompt has blocks should add one, so that the others stay as they are."""
        messages = self.read_prompt(body).messages
        position = self.system_position([message.role for message in messages])
        self.set_system(body, text if position is None else f"{messages[position].content}\n\n{text}")

    def add_user_message(self, body: dict[str, Any], after: int, text: str) -> None:
        """`after` is `Overrides.say_after`. By default, the message looks as `write_request` writes it."""
        prompt = Prompt(model="any", messages=[PromptMessage(role="user", content=text)])
        with contextlib.suppress(NotImplementedError):
            written = as_object(self.write_request(prompt).body.json())
            history, index = self.place_in_history(body, after)
            history[index:index] = self.place_in_history(written, 0)[0]

    def place_in_history(self, body: dict[str, Any], after: int) -> tuple[list[Any], int]:
        """Returns the body's list of turns, and the index in it that follows `after` messages of the prompt."""

        def count(field: str, length: int) -> int:
            return len(self.read_prompt({**body, field: body[field][:length]}).messages)

        for field in (self.history_field, *body):
            history = body.get(field)
            if isinstance(history, list) and (
                field == self.history_field or count(field, 0) < count(field, len(history))
            ):
                return history, bisect_left(range(len(history)), after, key=partial(count, field))
        return [], 0

    def is_fixed(self, part: dict[str, Any]) -> bool:
        """Returns whether no text may be replaced in this object of a body, such as reasoning that is signed."""
        return "signature" in part or "encrypted_content" in part

    def streams(self, request: Request, body: dict[str, Any]) -> bool:
        return body.get("stream") is True

    def read_request(self, request: Request) -> Prompt:
        body = as_object(request.body.json())
        prompt = self.read_prompt(body)
        in_path = self._model_in(request)
        prompt.model = as_text(body, "model") or (unquote(in_path[1]) if in_path else "")
        prompt.stream = self.streams(request, body)
        if (position := self.system_position([message.role for message in prompt.messages])) is not None:
            prompt.messages.insert(0, replace(prompt.messages.pop(position), role="system"))
        _name_tool_results(prompt.messages)
        return prompt

    def read_response(self, request: Request, response: Response) -> Reply:
        data = response.body.data
        documents = read_documents(data)
        if response.status >= 300:
            if documents:
                return Reply(error=_stated_error(documents[0]) or _message(documents[0]))
            return Reply(error=_excerpt(response.body.text) or f"HTTP {response.status}")
        streamed = is_stream(data)
        if not data or data.isspace():
            return Reply(error="The response is empty.")
        if not documents and not streamed:
            return Reply(error=f"The response is neither JSON nor a stream: {_excerpt(response.body.text)}")
        reply = self.read_reply(documents, streamed or len(documents) > 1)
        may_state_error = not streamed or b"error" in data
        reply.error = next(filter(None, map(_stated_error, documents)), "") if may_state_error else ""
        return reply

    def override(self, request: Request, overrides: Overrides) -> Request:
        path, original = request.path, request.body.json()
        body = as_object(request.body.json())
        if overrides.say is not None:  # This comes first, since a new system prompt would change the count.
            self.add_user_message(body, overrides.say_after, overrides.say)
        if overrides.system is not None:
            self.set_system(body, overrides.system)
        if overrides.tool_results:
            self.set_tool_results(body, overrides.tool_results)
        if overrides.replacements:
            read = {message.content for message in self.read_prompt(body).messages}
            body = TextEditor(partial(_replaced, pairs=overrides.replacements), self.is_fixed, read).edited(body)
        if overrides.append_system is not None:
            self.append_system(body, overrides.append_system)
        if overrides.model is not None:
            path = self.set_model(request, body, overrides.model)
        if body == original or not isinstance(original, dict):
            return replace(request, path=path)
        changed, headers = Body.of_json(body), dict(request.headers)
        if "content-length" in headers:
            headers["content-length"] = str(len(changed.data))
        return replace(request, path=path, headers=headers, body=changed)

    def set_model(self, request: Request, body: dict[str, Any], model: str) -> str:
        """Changes the model wherever the request names it, and returns the new path."""
        in_path = self._model_in(request)
        if "model" in body or not in_path:
            body["model"] = model
        if not in_path:
            return request.path
        return request.path[: in_path.start(1)] + quote(model, safe="@:") + request.path[in_path.end(1) :]

    @staticmethod
    def system_position(roles: Sequence[object]) -> int | None:
        """Returns where the system prompt is: the first system or developer message before the model's first turn."""
        for position, role in enumerate(roles):
            if role in ("system", "developer"):
                return position
            if role != "user":
                break
        return None

    def _model_in(self, request: Request) -> re.Match[str] | None:
        return re.search(self.model_in_path, request.endpoint) if self.model_in_path else None


def json_request(path: str, body: dict[str, Any], *, headers: Mapping[str, str] = {}, route: str = "") -> Request:
    headers = {"content-type": "application/json", **headers}
    return Request(method="POST", route=route, path=path, headers=headers, body=Body.of_json(body))


def stream_response(frames: Iterable[bytes], content_type: str = "text/event-stream") -> Response:
    chunks = list(frames)
    return Response(
        status=200,
        headers={"content-type": content_type},
        body=Body(b"".join(chunks)),
        chunks=[(len(chunk), 0) for chunk in chunks],
    )


def json_response(document: dict[str, Any], status: int = 200) -> Response:
    return Response(status=status, headers={"content-type": "application/json"}, body=Body.of_json(document))


def _replaced(text: str, pairs: Iterable[tuple[str, str]]) -> str:
    for old, new in pairs:
        text = text.replace(old, new)
    return text


def _name_tool_results(messages: list[PromptMessage]) -> None:
    names: dict[str, str] = {}
    for message in messages:
        names.update((call.id, call.name) for call in message.tool_calls)
        if message.role == "tool" and not message.name:
            message.name = names.get(message.tool_call_id, "")


def _stated_error(document: dict[str, Any]) -> str:
    """Returns the error that a document reports, whatever the status was, or an empty string."""
    for holder in (document, as_object(document, "response"), *as_objects(document, "choices")[:1]):
        if holder.get("error"):
            return _message(holder["error"])
    return _message(document) if "error" in (document.get("type"), document.get("object")) else ""


def _excerpt(text: str) -> str:
    text = text.strip()
    return text if len(text) <= _LONGEST_EXCERPT else text[:_LONGEST_EXCERPT] + "…"


def _message(error: Any) -> str:
    fields = as_object(error)
    message = fields.get("message") or fields.get("detail") or error
    if not isinstance(message, str):
        return _excerpt(jsonio.dumps(message).decode())
    # A gateway's message may only say that the provider behind it failed. The provider's own is in `metadata`.
    cause = as_text(fields, "metadata", "raw")
    return f"{message}: {_excerpt(cause)}" if cause else message or "error"
