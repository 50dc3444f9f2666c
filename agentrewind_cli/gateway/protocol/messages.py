"""The bodies of the protocol's requests and answers, from which its schema is made."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct

from agentrewind_cli.gateway.plan import Mode
from agentrewind_cli.session.events import Category, Failure, JsonStruct, Provenance

Name = Annotated[str, Meta(min_length=1)]


class InputReading(JsonStruct, kw_only=True):
    """How a tool read its standard input. It also answers tool/input."""

    size: int = 0
    to_end: bool = False
    was_dialogue: bool = False
    was_reopened: bool = False
    consumed: int | None = None
    is_inherited: bool = False
    data: Any = None


class ToolBegin(JsonStruct, kw_only=True):
    """POST tool/begin"""

    name: Name
    args: Any = None
    streams: bool = False
    notices: bool = False
    call_id: str = ""
    category: Category | None = None
    command: str | None = None
    cwd: str | None = None
    env: dict[str, str] = {}
    input: InputReading | None = None


class ToolInput(JsonStruct, kw_only=True):
    """POST tool/input"""

    name: Name
    args: dict[str, Any] = {}
    source: str = ""


class ToolEnd(JsonStruct, kw_only=True):
    """POST tool/end"""

    id: int
    result: Any = None
    error: Failure | None = None
    stream: list[Any] | None = None
    cancelled: bool = False
    effects: dict[str, Any] | None = None
    input: InputReading | None = None


class ToolWait(JsonStruct, kw_only=True):
    """POST tool/wait"""

    id: int


class ToolNotice(JsonStruct, kw_only=True):
    """POST tool/notice"""

    id: int
    text: str = ""
    data: Any = None


class NoticeInstruction(JsonStruct, kw_only=True, tag_field="action", tag="notice"):
    """A line in the answer to tool/begin, before or after the action `return`: pass this notice on."""

    data: Any


class RunInstruction(JsonStruct, kw_only=True, tag_field="action", tag="run"):
    """Answers tool/begin: run the tool, then send tool/end."""

    id: int
    url: str


class YieldInstruction(JsonStruct, kw_only=True, tag_field="action", tag="yield"):
    """Answers tool/begin: give these items, then send tool/wait."""

    id: int
    stream: list[Any]
    effects: dict[str, Any] | None = None


class ReturnInstruction(JsonStruct, kw_only=True, tag_field="action", tag="return"):
    """Answers tool/begin and tool/wait: raise the error if there is one, else return the result."""

    result: Any
    error: Failure | None = None
    stream: list[Any] | None = None
    provenance: Provenance
    effects: dict[str, Any] | None = None


class Draw(JsonStruct, kw_only=True):
    """POST draw"""

    source: Name
    key: str = ""
    value: Any = UNSET


class Drawn(Struct):
    """Answers draw."""

    value: Any


class CheckpointBody(JsonStruct, kw_only=True):
    """POST checkpoint"""

    name: Name
    state: Any = None


class NoteBody(JsonStruct, kw_only=True):
    """POST note"""

    text: str = ""
    data: Any = None


class About(Struct):
    """Answers GET run."""

    mode: Mode
    foreign: bool
    intercept: list[str]


class ErrorDetail(Struct):
    type: Literal["drift", "invalid"]
    message: str


class RefusalBody(Struct):
    """The body of status 400."""

    error: ErrorDetail


class Refused(Exception):
    def __init__(self, type: Literal["drift", "invalid"], message: str) -> None:
        self.body = RefusalBody(ErrorDetail(type, message))


BODIES = (
    *(ToolBegin, ToolInput, InputReading, ToolEnd, ToolWait, ToolNotice, Draw, CheckpointBody, NoteBody),
    *(RunInstruction, YieldInstruction, ReturnInstruction, NoticeInstruction, Drawn, About, RefusalBody),
)
