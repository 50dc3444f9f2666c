"""The events of a session, recorded or loaded from a log. docs/reference/session-format.md describes each field."""

from typing import Annotated, Any, ClassVar, Literal, TypeVar

from msgspec import Meta, Struct, field

from agentrewind_cli.session.body import Body
from agentrewind_cli.session.structs import JsonStruct as JsonStruct

ROUTE_ALIAS = "~"
"""Joins a provider and one of its URL variables into the name of a route."""


Provenance = Literal["live", "recorded", "stub"]
Ending = Literal["complete", "unreachable", "upstream-closed", "client-closed", "unfinished"]
Category = Literal["bash", "edit", "write", "read", "mcp", "other"]
Outcome = Literal["ok", "error", "refused", "unknown"]

_EXACT = 2**53
"""Every programming language reads a JSON number up to this size exactly."""
Whole = Annotated[int, Meta(ge=-_EXACT, le=_EXACT)]
Real = Annotated[float, Meta(ge=-_EXACT, le=_EXACT)]

ROOT_LANE = "0"


CREDENTIALS = "credentials"
"""The key in `Request.noise` that holds the checksum of the credentials."""


class Request(JsonStruct, kw_only=True):
    method: str
    path: str
    """The part of the URL after the route, with the query."""
    route: str = ""
    """A provider's name, a name given to `--upstream`, or an intercepted host."""
    headers: dict[str, str] = {}
    """Names are lower case."""
    body: Body = field(default_factory=Body)
    noise: dict[str, str] | None = None
    """For each noise rule, a checksum of the headers that it ignores. None if only a few headers were stored."""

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
    """This count includes cache reads and cache writes."""
    output_tokens: Whole | None = None
    """This count includes reasoning."""
    cost_usd: Real | None = None
    """The cost is set only if the source states it."""
    cache_read_tokens: Whole = 0
    cache_write_tokens: Whole = 0
    cache_write_1h_tokens: Whole = 0
    """The part of the cache writes that lasts an hour."""
    input_audio_tokens: Whole = 0
    """This and the next count are parts of the input that was not cached."""
    input_image_tokens: Whole = 0
    output_audio_tokens: Whole = 0
    """This and the next count are parts of the output."""
    output_image_tokens: Whole = 0
    web_searches: Whole = 0
    file_searches: Whole = 0
    tier: str = ""
    """The provider's name for the speed or class of service, such as `fast`, `priority`, `flex` or `batch`."""
    is_partial: bool = False
    """More tokens were billed than the source states."""
    has_other_charges: bool = False
    """Something was billed that these counts cannot price, such as an image that a tool of the provider made."""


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
    """In a `tool` message, this is the call that it answers. `name` is then the tool's name, if it is known."""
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
    """`create` means that no file was there. `write` replaced any file that was. `read` saw the whole file."""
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
    """`began` and `ended` are ticks of one counter for the whole session. `began` also identifies the event."""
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
        """Whether the event has a step number of its own."""
        return True


class HttpCall(Event, kw_only=True, tag="http"):
    kind = "http"

    request: Request | None = None
    """The request that the program sent. A call loaded from a log may have none."""
    override: Request | None = None
    """The request that a fork sent in its place."""
    variant: Request | None = None
    """What the program would send once it has adopted the fork's overrides. A replay accepts this request too."""
    response: Response | None = None
    end: Ending = "complete"
    error: Failure | None = None
    """Why the transfer failed."""
    codec: str = ""


class ModelCall(HttpCall, kw_only=True, tag="model_call"):
    kind = "model_call"

    prompt: Prompt | None = None
    """`prompt` and `reply` are stored only if the source does not have the HTTP request and response."""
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
    """The call is known only from model traffic. It shares the step of the model call that asked for it."""
    call_id: str = ""
    category: Category | None = None
    command: str | None = None
    """The shell script that the tool ran. `cwd` is the folder in which it ran."""
    cwd: str | None = None
    changes: list[FileChange] = []
    by_user: bool = False
    """Whether the user typed this command, and not the agent."""

    @property
    def numbered(self) -> bool:
        return not self.observed


class Entropy(Event, kw_only=True, tag="entropy"):
    kind = "entropy"

    source: str
    key: str = ""
    value: Any = None
    automatic: bool = False
    """The draw was captured with no code change. `value` is then a list of consecutive draws with one key."""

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


class KindName(Struct):
    """What people call a kind of event: `word` in a label or a filter, and `noun` in a sentence."""

    word: str
    noun: str


KIND_NAMES = {
    "model_call": KindName("model", "model call"),
    "tool_call": KindName("tool", "tool call"),
    "entropy": KindName("draw", "draw"),
    "checkpoint": KindName("checkpoint", "checkpoint"),
    "note": KindName("note", "note"),
    "http": KindName("http", "other request"),
    "message": KindName("message", "message"),
}

AnyEvent = TypeVar("AnyEvent", bound=Event)
