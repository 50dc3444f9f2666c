"""Sessions in other formats. Each format is a module with `render`; docs/reference/log-formats.md describes them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from importlib import import_module
from typing import IO

from agentrewind_cli.analysis.entries import by_step
from agentrewind_cli.analysis.redacted import RedactedSession, with_all_secrets_known
from agentrewind_cli.analysis.steps import with_turns
from agentrewind_cli.analysis.timeline import Row, timeline
from agentrewind_cli.engine.redaction import Redactor
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.store.annotations import Annotation


class Exported(JsonStruct, kw_only=True):
    id: str
    format: str
    path: str
    left_out: dict[str, int]
    """What the format has no place for, by kind."""


@dataclass
class Export:
    """What a format renders from."""

    session: RedactedSession
    registry: Registry
    thinking: bool
    left_out: Counter[str] = field(default_factory=Counter)

    def rows(self, *, history: bool = True) -> Iterator[Row]:
        self.session.history = history
        return with_turns(timeline(self.session, self.registry))

    def annotations(self) -> dict[int, list[Annotation]]:
        return by_step(self.session.annotations())


def write(export: Export, format: str, draft: IO[bytes]) -> None:
    """`draft` must be a private file, because an early attempt may write a secret to it."""
    render: Callable[[Export], Iterable[bytes]] = import_module(f"{__name__}.{format}").render

    def attempt(redactors: list[Redactor]) -> None:
        export.session, export.left_out = export.session.again(), Counter()
        redactors.append(export.session.redactor)
        draft.seek(0)
        draft.truncate()
        draft.writelines(render(export))

    with_all_secrets_known(attempt)
