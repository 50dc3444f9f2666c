"""Searching many files for a pattern."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice

from agentrewind_cli.analysis.grep import Grep, GrepHit
from agentrewind_cli.analysis.steps import RowFilter
from agentrewind_cli.analysis.sweep import opened, rows_in
from agentrewind_cli.errors import RewindError, Say
from agentrewind_cli.store.session_filter import SessionFilter
from agentrewind_cli.store.sources import SessionFile


class GrepSweep:
    """`sessions` and `skipped` count the sessions that have been read so far, and the records that could not be."""

    def __init__(self, pattern: re.Pattern[str], wanted: RowFilter, within: SessionFilter, *, first_only: bool) -> None:
        self._grep = Grep(pattern, thinking=wanted.thinking)
        self._wanted = wanted
        self._within = within
        self._hits_per_session = 1 if first_only else None
        self.sessions = 0
        self.skipped: Counter[str] = Counter()

    def hits(self, files: Mapping[SessionFile, bool], say: Say) -> Iterator[GrepHit]:
        """An unreadable file is skipped, unless `files` maps it to True because the user named it."""
        for file, is_named in files.items():
            try:
                with opened(file, self._within, say) as sessions:
                    for session in sessions:
                        self.sessions += 1
                        rows = self._wanted.apply(rows_in(session, self._within))
                        yield from islice(self._grep.hits(session, rows), self._hits_per_session)
                        self.skipped.update(session.skipped)
            except (RewindError, OSError) as error:
                if is_named:
                    raise
                say(f"Skipped {file.path.name}: {error}")
