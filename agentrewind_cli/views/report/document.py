"""All that a report holds, redacted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from agentrewind_cli import __version__
from agentrewind_cli.analysis.diff.sessions import Outline
from agentrewind_cli.analysis.redacted import RedactedSession, with_all_secrets_known
from agentrewind_cli.engine.redaction import Redactor, Rules
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.session.model import Session
from agentrewind_cli.views.report.comparisons import RunComparison, compare
from agentrewind_cli.views.report.runs import RunData, run_of
from agentrewind_cli.views.report.texts import Stored, Texts


@dataclass
class Search:
    manifest: dict[str, Any]
    """The search's manifest as JSON, without file paths."""
    parent: Session | None
    rollouts: Mapping[str, Session]
    """The keys are node ids."""


class ShownSearch(JsonStruct, kw_only=True):
    manifest: dict[str, Any]
    runs: dict[str, int]
    """For each node, the index of its rollout in the report's runs."""


class Document(JsonStruct, kw_only=True):
    version: str
    view: str
    """The view that opens first."""
    runs: list[RunData]
    comparisons: list[RunComparison]
    searches: list[ShownSearch]
    texts: list[Stored]


def document_of(sessions: Sequence[Session], searches: Sequence[Search], rules: Rules, registry: Registry) -> Document:
    """With two sessions, the report compares them. With none, it is about the searches."""
    return with_all_secrets_known(lambda redactors: _Draft(rules, registry, redactors).gather(sessions, searches))


class _Draft:
    def __init__(self, rules: Rules, registry: Registry, redactors: list[Redactor]) -> None:
        self._rules, self._registry, self._redactors = rules, registry, redactors
        self._redactor = Redactor(rules)
        redactors.append(self._redactor)
        self._texts = Texts()
        self._runs: list[RunData] = []
        self._redacted: list[RedactedSession] = []
        self._indexes: dict[object, int] = {}
        self._compared: dict[tuple[int, int], None] = {}

    def gather(self, sessions: Sequence[Session], searches: Sequence[Search]) -> Document:
        indexes = [self._index_of(session) for session in sessions]
        view = "timeline" if indexes else "search"
        if len(indexes) == 2:
            view = "compare"
            self._compared[indexes[0], indexes[1]] = None
        shown = [self._search(search) for search in searches]
        return Document(
            version=__version__,
            view=view,
            runs=self._runs,
            comparisons=self._comparisons(),
            searches=shown,
            texts=self._texts.stored,
        )

    def _index_of(self, session: Session, first_step: int = 0) -> int:
        if (key := (session.path.resolve(), session.id)) not in self._indexes:
            self._indexes[key] = len(self._runs)
            self._redacted.append(redacted := RedactedSession(session, self._rules, self._registry))
            self._redactors.append(redacted.redactor)
            self._runs.append(run_of(session, redacted, self._texts, self._registry, first_step))
        return self._indexes[key]

    def _search(self, search: Search) -> ShownSearch:
        parent = self._index_of(search.parent) if search.parent else None
        first_step = 0 if parent is None else search.manifest["atStep"]
        runs = {node: self._index_of(session, first_step) for node, session in search.rollouts.items()}
        if parent is not None:
            self._compared |= {(parent, index): None for index in runs.values()}
        return ShownSearch(manifest=self._redactor.shown(search.manifest), runs=runs)

    def _comparisons(self) -> list[RunComparison]:
        def outline(index: int) -> Outline:
            return Outline(self._redacted[index], self._registry)

        left = cache(outline)
        return [compare((a, b), left(a), outline(b), self._texts) for a, b in self._compared]
