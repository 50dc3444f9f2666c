"""What a debugger puts between a program's call and the policy's decision about it."""

from typing import Protocol

from agentrewind_cli.session.events import Event


class Hold(Protocol):
    async def wait(self, ask: Event) -> None:
        """Returns when the call may be decided. Until then it has used nothing, so its client may try again."""

    def was_holding(self, seconds: float) -> bool:
        """Whether it held the program within so many seconds, which is then not to blame for being late."""
