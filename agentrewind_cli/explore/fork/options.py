"""The options of a fork. They are plain values, so that a job that holds them can be pickled."""

from collections.abc import Sequence

from msgspec import Struct, field

from agentrewind_cli.config.file import Isolation
from agentrewind_cli.engine.fork import ToolMiss
from agentrewind_cli.engine.fork_changes import Injection
from agentrewind_cli.explore.fork.live import LiveOptions
from agentrewind_cli.session.events import Reply


class ForkOptions(Struct, kw_only=True, frozen=True):
    step: int | None = None
    site: str | None = None
    checkpoint: str | None = None
    index: int | None = None
    """If several steps match, this chooses one, counting from 0."""

    system: str | None = None
    model: str | None = None
    append_system: str | None = None
    replace: Sequence[tuple[str, str]] = ()
    say: str | None = None
    only_here: bool = False
    reply: Reply | None = None
    tool_result: str | None = None
    """This is JSON text."""
    inject: Injection | None = None
    tool_miss: ToolMiss = "error"
    live: LiveOptions = field(default_factory=LiveOptions)

    command: Sequence[str] = ()
    trust: bool = False
    isolation: Isolation | None = None
    allow_hosts: Sequence[str] = ()
    no_run: bool = False

    @property
    def edits(self) -> list[str]:
        """Lists the given flags that answer the step in place of a model or a tool."""
        given = {"--reply": self.reply, "--tool-result": self.tool_result, "--inject": self.inject}
        return [flag for flag, value in given.items() if value is not None]
