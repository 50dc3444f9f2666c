"""What the codecs of all JSON formats share."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from urllib.parse import quote, unquote

from msgspec.structs import replace

from agentrewind.plugin import (
    Body,
    Codec,
    Noise,
    Overrides,
    Prompt,
    PromptMessage,
    Reply,
    Request,
    Response,
    ToolRequest,
    ToolSpec,
    dumps,
)
from agentrewind_plugins.codecs.failures import excerpt, stated_error, status_error
from agentrewind_plugins.codecs.streams import is_stream, read_documents
from agentrewind_plugins.codecs.values import Json, as_object, as_text

INVENTED_IDS = Noise(masks=(r"pyd_ai_[0-9a-f]{32}", r"adk-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"))
"""Tool-call ids that pydantic-ai and Google's ADK make up where the provider gave none."""

CACHE_MARKS = Noise(
    paths=(
        # Not `..cache_control`, which would also hide a tool's parameter of that name.
        "$.cache_control",
        "$.tools[*].cache_control",
        "$.messages[*].cache_control",
        "$.messages[*].content[*].cache_control",
    )
)

SYSTEM_ROLES = ("system", "developer")
NO_PARAMETERS: Json = {"type": "object", "properties": {}}
_OUT_OF_TOKENS = ("length", "max_tokens", "max_output_tokens")


class JsonCodec(Codec):
    """A format whose request is one JSON object, and whose response is one or a stream of them."""

    tool_call_words = ("tool_calls", "custom_tool_call", "function_call", "functionCall", "tool_use", "toolUse")
    model_in_path: str
    """A regular expression whose one group is the model, for the hosts that name it in the path."""

    @abstractmethod
    def read_prompt(self, body: Json) -> Prompt:
        """The messages, tools and parameters."""

    @abstractmethod
    def read_reply(self, documents: list[Json], streamed: bool) -> Reply: ...

    @abstractmethod
    def set_system(self, body: Json, system: str) -> None: ...

    @abstractmethod
    def set_tool_results(self, body: Json, results: Mapping[str, str]) -> None: ...

    def streams(self, request: Request, body: Json) -> bool:
        return body.get("stream") is True

    def read_request(self, request: Request) -> Prompt:
        body = as_object(request.body.json())
        prompt = self.read_prompt(body)
        in_path = re.search(self.model_in_path, request.endpoint)
        prompt.model = as_text(body.get("model")) or (unquote(in_path[1]) if in_path else "")
        prompt.stream = self.streams(request, body)
        _put_system_first(prompt.messages)
        _name_tool_results(prompt.messages)
        return prompt

    def read_response(self, request: Request, response: Response) -> Reply:
        data = response.body.data
        documents = read_documents(data)
        if response.status >= 300:
            return Reply(error=status_error(response.status, documents, response.body.text))
        streamed = is_stream(data)
        if not data or data.isspace():
            return Reply(error="The response is empty.")
        if not documents and not streamed:
            return Reply(error=f"The response is neither JSON nor a stream: {excerpt(response.body.text)}")
        reply = self.read_reply(documents, streamed or len(documents) > 1)
        may_state_error = not streamed or b"error" in data
        reply.error = next(filter(None, map(stated_error, documents)), "") if may_state_error else ""
        return reply

    def override(self, request: Request, overrides: Overrides) -> Request:
        path, original = request.path, request.body.json()
        body = as_object(request.body.json())
        if overrides.system is not None:
            self.set_system(body, overrides.system)
        if overrides.tool_results:
            self.set_tool_results(body, overrides.tool_results)
        if overrides.model is not None:
            path = self.set_model(request, body, overrides.model)
        if body == original or not isinstance(original, dict):
            return replace(request, path=path)
        changed, headers = Body.of_json(body), dict(request.headers)
        if "content-length" in headers:
            headers["content-length"] = str(len(changed.data))
        return replace(request, path=path, headers=headers, body=changed)

    def set_model(self, request: Request, body: Json, model: str) -> str:
        """Name the model wherever the request does, and give the new path."""
        in_path = re.search(self.model_in_path, request.endpoint)
        if "model" in body or not in_path:
            body["model"] = model
        if not in_path:
            return request.path
        return request.path[: in_path.start(1)] + quote(model, safe="@:") + request.path[in_path.end(1) :]


def json_request(route: str, path: str, body: Json, headers: Mapping[str, str] = {}) -> Request:
    headers = {"content-type": "application/json", **headers}
    return Request(method="POST", route=route, path=path, headers=headers, body=Body.of_json(body))


def tool_spec(declaration: Json, parameters: object) -> ToolSpec:
    """A tool that the provider runs itself may have only a type."""
    name = as_text(declaration.get("name")) or as_text(declaration.get("type"))
    return ToolSpec(name=name, description=as_text(declaration.get("description")), parameters=parameters)


def system_position(roles: list[object]) -> int | None:
    """Where the system prompt is: the first system or developer message before the model's first turn."""
    for position, role in enumerate(roles):
        if role in SYSTEM_ROLES:
            return position
        if role != "user":
            break
    return None


def new_result(results: Mapping[str, str], call_id: object, name: object) -> str | None:
    """The override for one tool result. The name serves where the provider gave no id and the client made one up."""
    return next((results[key] for key in (as_text(call_id), as_text(name)) if key and key in results), None)


def with_call_ids(messages: list[PromptMessage]) -> Iterator[PromptMessage]:
    """For the formats that need ids. Calls that have none are answered in order, by the tool's name."""
    unanswered: list[ToolRequest] = []
    for position, message in enumerate(messages):
        if message.tool_calls:
            calls = [replace(c, id=c.id or f"call_{position}_{n}") for n, c in enumerate(message.tool_calls)]
            unanswered = [call for call, given in zip(calls, message.tool_calls, strict=True) if not given.id]
            message = replace(message, tool_calls=calls)
        elif message.role == "tool" and not message.tool_call_id and unanswered:
            call = next((call for call in unanswered if call.name == message.name), unanswered[0])
            unanswered.remove(call)
            message = replace(message, tool_call_id=call.id)
        yield message


def fingerprint(request: Request, reply: Reply) -> str:
    """The stem of a written reply's ids: the same for the same call, and different in each turn."""
    from hashlib import sha256

    return sha256(request.body.data + dumps(reply)).hexdigest()[:24]


def ran_out_of_tokens(reply: Reply) -> bool:
    return reply.stop_reason.lower() in _OUT_OF_TOKENS


def _put_system_first(messages: list[PromptMessage]) -> None:
    position = system_position([message.role for message in messages])
    if position is not None:
        messages.insert(0, replace(messages.pop(position), role="system"))


def _name_tool_results(messages: list[PromptMessage]) -> None:
    names: dict[str, str] = {}
    for message in messages:
        names.update((call.id, call.name) for call in message.tool_calls)
        if message.role == "tool" and not message.name:
            message.name = names.get(message.tool_call_id, "")
