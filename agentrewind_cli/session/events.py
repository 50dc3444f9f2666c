"""The events of a session, recorded or loaded from a log. docs/reference/session-format.md describes each field."""

from typing import Annotated, Any, ClassVar, Literal, TypeVar

from msgspec import Meta, Struct, field

from agentrewind_cli.session.body import Body

Provenance = Literal["live", "recorded", "stub"]
Ending = Literal["complete", "unreachable", "upstream-closed", "client-closed", "unfinished"]
Category = Literal["bash", "edit", "write", "read", "mcp", "other"]
Outcome = Literal["ok", "error", "refused", "unknown"]

_EXACT = 2**53
"""Up to here, every language reads a JSON number exactly."""
Whole = Annotated[int, Meta(ge=-_EXACT, le=_EXACT)]
Real = Annotated[float, Meta(ge=-_EXACT, le=_EXACT)]

ROOT_LANE = "0"


class JsonStruct(Struct, kw_only=True, omit_defaults=True, rename="camel"):
    """A value that is stored as a JSON object with camelCase keys."""


CREDENTIALS = "credentials"
"""In `Request.noise`."""


class Request(JsonStruct, kw_only=True):
    method: str
    path: str
    """Below the route, with the query."""
    route: str = ""
    """A provider's name, a name given to `--upstream`, or an intercepted host."""
    headers: dict[str, str] = {}
    """Names are lower case."""
    body: Body = field(default_factory=Body)
    noise: dict[str, str] | None = None
    """By rule, a checksum of the headers that do not count, or the credentials. None if few headers were kept."""

    @property
    def endpoint(self) -> str:
        """The path without its query."""
        return self.path.partition("?")[0]


class Response(JsonStruct, kw_only=True):
    status: Annotated[int, Meta(ge=0, le=999)]
    headers: dict[str, str] = {}
    body: Body = field(default_factory=Body)
    chunks: list[tuple[Whole, Whole]] = []
    """Each chunk's size in bytes and its milliseconds since the call began. Empty if the length was announced."""
    head_ms: Whole = 0


class Usage(JsonStruct, kw_only=True):
    input_tokens: Whole | None = None
    """Cache reads and writes included."""
    output_tokens: Whole | None = None
    """Reasoning included."""
    cost_usd: Real | None = None
    """Only where the source states it."""
    cache_read_tokens: Whole = 0
    cache_write_tokens: Whole = 0
    cache_write_1h_tokens: Whole = 0
    """The part of the cache writes that lasts an hour."""


class ToolRequest(JsonStruct, kw_only=True):
    """A model asking its client to run a tool."""

    name: str
    args: Any = None
    id: str = ""


class Reply(JsonStruct, kw_only=True):
    """What a model answered, whatever the provider."""

    text: str = ""
    reasoning: str = ""
    tool_calls: list[ToolRequest] = []
    usage: Usage | None = None
    model: str = ""
    stop_reason: str = ""
    error: str = ""


class PromptMessage(JsonStruct, kw_only=True):
    role: str
    """`system`, `developer`, `user`, `assistant` or `tool`."""
    content: str = ""
    """The text. An image or a file is a short label such as `[image/png, 12 kB]`."""
    reasoning: str = ""
    tool_calls: list[ToolRequest] = []
    tool_call_id: str = ""
    """With role `tool`: the call that this answers, and the tool's name where the format gives it."""
    name: str = ""
    is_error: bool = False


class ToolSpec(JsonStruct, kw_only=True):
    name: str
    description: str = ""
    parameters: Any = None


class Prompt(JsonStruct, kw_only=True):
    """What a model was asked, whatever the provider. The system prompt is the first message."""

    model: str = ""
    messages: list[PromptMessage] = []
    tools: list[ToolSpec] = []
    params: dict[str, Any] = {}
    """Every other field of the request, under the provider's own names."""
    stream: bool = False


class Failure(JsonStruct, kw_only=True):
    message: str
    type: str = ""
    data: Any = None


class FileChange(JsonStruct, kw_only=True):
    """What a log knows about one file that a tool call touched. None means that it does not know."""

    path: str
    action: Literal["create", "write", "edit", "delete", "read"]
    """`create` only when no file was there; `write` replaced whatever was; `read` saw the whole file."""
    before: str | None = None
    after: str | None = None
    diff: str | None = None
    """Unified hunks from before to after. A hunk may have no line numbers: `@@`, alone or before a line above it."""
    edits: list[tuple[str, str, bool]] = []
    """Replacements in order: old text, new text, and whether every occurrence was replaced."""
    moved_to: str | None = None
    backup: str | None = None
    """Path of a copy that the agent made at or before this call; it may predate earlier edits."""


class Event(JsonStruct, kw_only=True, tag_field="kind"):
    kind: ClassVar[str]

    step: Whole = -1
    site: str = ""
    lane: str = ROOT_LANE
    provenance: Provenance = "live"
    began: Whole = -1
    """Ticks of one counter for the whole session. `began` also identifies the event."""
    ended: Whole = -1
    parent: Whole | None = None
    """The `began` of the event that this one happened inside."""
    time: Real | None = None
    """Unix milliseconds at the beginning."""
    duration_ms: Real | None = None
    turn: Whole | None = None
    """In a log: counts the user's prompts, from 1."""
    extra: dict[str, Any] = {}

    @property
    def numbered(self) -> bool:
        """Whether it takes a step of its own."""
        return True


class HttpCall(Event, kw_only=True, tag="http"):
    kind = "http"

    request: Request | None = None
    """As the program sent it. A call loaded from a log may have none."""
    override: Request | None = None
    """As a fork sent it instead."""
    variant: Request | None = None
    """Never sent: what a program that has adopted the fork's overrides asks here. A replay accepts it too."""
    response: Response | None = None
    end: Ending = "complete"
    error: Failure | None = None
    """Why the transfer failed."""
    codec: str = ""


class ModelCall(HttpCall, kw_only=True, tag="model_call"):
    kind = "model_call"

    prompt: Prompt | None = None
    """These two are stored only by sources that do not have the wire."""
    reply: Reply | None = None


class ToolCall(Event, kw_only=True, tag="tool_call"):
    kind = "tool_call"

    name: str
    args: Any = None
    result: Any = None
    error: Failure | None = None
    stream: list[Any] | None = None
    outcome: Outcome = "ok"
    observed: bool = False
    """Seen only in model traffic, so it shares the step of the call that asked for it."""
    call_id: str = ""
    category: Category | None = None
    command: str | None = None
    """The shell script that it ran, and in which folder."""
    cwd: str | None = None
    changes: list[FileChange] = []
    by_user: bool = False
    """A command that the user typed, not the agent."""

    @property
    def numbered(self) -> bool:
        return not self.observed


class Entropy(Event, kw_only=True, tag="entropy"):
    kind = "entropy"

    source: str
    key: str = ""
    value: Any = None
    automatic: bool = False
    """Captured with no code change. `value` is then a list: a run of draws under one key."""

    @property
    def numbered(self) -> bool:
        return not self.automatic


class Checkpoint(Event, kw_only=True, tag="checkpoint"):
    kind = "checkpoint"

    name: str
    state: Any = None


class Note(Event, kw_only=True, tag="note"):
    kind = "note"

    text: str = ""
    data: Any = None

    @property
    def numbered(self) -> bool:
        return False


class Message(Event, kw_only=True, tag="message"):
    kind = "message"

    role: str
    text: str = ""
    thinking: bool = False


EVENT_TYPES: dict[str, type[Event]] = {
    event.kind: event for event in (ModelCall, HttpCall, ToolCall, Entropy, Checkpoint, Note, Message)
}


AnyEvent = TypeVar("AnyEvent", bound=Event)
