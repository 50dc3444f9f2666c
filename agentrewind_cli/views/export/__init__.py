"""Sessions in other formats. Each format is a module with `render`; docs/reference/log-formats.md describes them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from importlib import import_module
from typing import IO

from agentrewind_cli.analysis.redacted import RedactedSession
from agentrewind_cli.analysis.steps import with_turns
from agentrewind_cli.analysis.timeline import Row, timeline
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
        by_step: dict[int, list[Annotation]] = {}
        for annotation in self.session.annotations():
            by_step.setdefault(annotation.step, []).append(annotation)
        return by_step


def write(export: Export, format: str, draft: IO[bytes]) -> None:
    """`draft` is a file that nobody else reads, since a first try may hold a secret."""
    render: Callable[[Export], Iterable[bytes]] = import_module(f"{__name__}.{format}").render
    draft.writelines(render(export))
    while export.session.learned:
        export.session, export.left_out = export.session.again(), Counter()
        draft.seek(0)
        draft.truncate()
        draft.writelines(render(export))
