"""Reading sessions, recorded or loaded from logs, as objects."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from agentrewind._arguments import Location
from agentrewind_cli.analysis.context import prompt_at
from agentrewind_cli.analysis.cost import Spend
from agentrewind_cli.analysis.entries import FINGERPRINT_DIGITS, TimelineEntry, entries
from agentrewind_cli.analysis.steps import choose, with_turns
from agentrewind_cli.analysis.summary import summarise
from agentrewind_cli.analysis.timeline import Row, folded, timeline
from agentrewind_cli.engine.matching import Fingerprints
from agentrewind_cli.installed import installed
from agentrewind_cli.session import model
from agentrewind_cli.session.events import Event, Prompt
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.store.annotations import read_annotations
from agentrewind_cli.store.selectors import finder
from agentrewind_cli.store.sources import source_path
from agentrewind_cli.views.terminal import say
from agentrewind_cli.workspace.history.step_files import files_by_step

Step = TimelineEntry
"""A step is one row of `agentrewind inspect --json`, with its keys in snake_case."""


class Session:
    """A session that was opened for reading. Its secrets stay redacted. You can pass it in place of its path."""

    def __init__(self, session: model.Session) -> None:
        self._session = session
        self.id: str = session.id
        self.path: Path = source_path(session)
        self.meta: Meta = session.meta

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"<agentrewind.Session {self.id}>"

    def __iter__(self) -> Iterator[Step]:
        """Yields the steps one at a time, so that a large log is never in memory as a whole."""
        fingerprints = Fingerprints(installed())
        return entries(
            folded(with_turns(self._rows())),
            thinking=True,
            fingerprint=lambda event: (fingerprints.of(event) or "")[:FINGERPRINT_DIGITS] or None,
            annotations=read_annotations(self._session),
            files=files_by_step(self._session, say),
        )

    @cached_property
    def steps(self) -> list[Step]:
        return list(self)

    @property
    def model_calls(self) -> list[Step]:
        return [step for step in self.steps if step.kind == "model_call"]

    @property
    def tool_calls(self) -> list[Step]:
        """These are the wrapped tool calls and the observed ones."""
        return [step for step in self.steps if step.kind == "tool_call"]

    @cached_property
    def usage(self) -> Spend:
        return summarise(self._rows()).usage

    def prompt(self, step: int | None = None, *, site: str | None = None) -> Prompt:
        """Returns all that the model was sent at this step or site. The default is the first call.

        If a log kept no request, the result is the conversation before the step.
        """
        row = choose(self._rows(), "model_call", step=step, name=site)
        return prompt_at(self._session, row, installed())

    def events(self) -> Iterator[Event]:
        """Yields the events as they are stored, with their HTTP data. `agentrewind.plugin` has their types."""
        return self._session.events()

    def _rows(self) -> Iterator[Row]:
        return timeline(self._session, installed())


def open_session(session: Location = "latest", *, store: Location | None = None, id: str | None = None) -> Session:
    """`session` is anything that the commands take as SESSION. `id` chooses one where a file holds several."""
    return Session(finder(store, say).one(os.fspath(session), session_id=id))


def opened(session: Location, store: Location | None) -> model.Session:
    """A Session is not opened again by its path, because that file may hold other sessions too."""
    return session._session if isinstance(session, Session) else finder(store, say).one(os.fspath(session))


def list_sessions(store: Location | None = None) -> list[Session]:
    """Returns the sessions in a store, newest first."""
    return [Session(session) for session in finder(store, say).in_store()]
