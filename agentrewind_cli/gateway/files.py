"""The files of one run: the scratch copy that it works in, and the moments at which it takes snapshots."""

import contextlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli import clock
from agentrewind_cli.config.file import Isolation
from agentrewind_cli.engine.interfaces import Codec
from agentrewind_cli.engine.reading import history_of
from agentrewind_cli.hook import RERUN_VARIABLE
from agentrewind_cli.program.child import Program
from agentrewind_cli.program.environment import Variables, applied
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import Event, HttpCall, ModelCall, ToolCall
from agentrewind_cli.session.journal import JournalEntry
from agentrewind_cli.workspace.listing import is_below
from agentrewind_cli.workspace.scratch.view import FileView

if TYPE_CHECKING:
    from agentrewind_cli.gateway.file_check import JournalCheck
    from agentrewind_cli.program.file_writes import OutsideWrites
    from agentrewind_cli.workspace.scratch.agent_copy import AgentCopy
    from agentrewind_cli.workspace.scratch.copying import ScratchCopy
    from agentrewind_cli.workspace.tracking import Tracker

_MOST_LISTED = 100
_LAST_ITEMS = 4
"""An agent may add a few notes of its own after the results of its tools."""
_FREE_SECONDS, _SHARE_OF_THE_RUN = 0.1, 0.05
"""How much time the snapshots that no tool calls for may take."""


class WorkspaceReport(Struct, kw_only=True, rename="camel"):
    """Where a re-run happened. `path` is its scratch copy, which a later run of the project uses again.

    `wrote` has the first 100 paths that the run changed there, and `wroteCount` counts them all. `notRestored` has the
    paths that were not as the recording found them, because their content is missing. `edited` has the tracked files
    that stayed as they are today, because you have edited them since.

    `toolOutputsDiffered` counts the results of ignored tools that were not as recorded, and `filesChecked` says whether
    the files were compared instead. The tools of the `replacedSteps` of a fork's prefix did not do their work here, so
    the recorded files were put in place. `putInPlace` has the first 100 of those.
    """

    isolation: Isolation
    tool_outputs_differed: int = 0
    path: str | None = None
    wrote: list[str] = []
    wrote_count: int = 0
    not_restored: list[str] = []
    edited: list[str] = []
    files_checked: bool = False
    replaced_steps: list[int] = []
    put_in_place: list[str] = []


class RunFiles:
    def __init__(
        self,
        isolation: Isolation | None = None,
        copy: "ScratchCopy | None" = None,
        journal: Sequence[JournalEntry] = (),
    ) -> None:
        """`journal` is that of the session which is run again."""
        self.isolation = isolation
        """This is None for a recording in the real folder, and for a run whose program the caller starts."""
        self.view: FileView | None = copy.view if copy and isolation == "sandbox" else None
        """This is set if the program runs in a sandbox."""
        self.copy = copy
        self.agent_copy: AgentCopy | None = None
        """If the project is not copied, this holds a coding agent's own files."""
        self.journal = journal
        self.outside: OutsideWrites | None = None
        self.check: JournalCheck | None = None
        self._tracker: Tracker | None = None
        self._every_step = False
        self._placed: dict[str, int] = {}
        """For each path, the position in the journal of the last change that was put into the copy."""
        self._of_call: dict[int, list[int]] = {}
        for position, entry in enumerate(journal):
            if entry.call is not None:
                self._of_call.setdefault(entry.call, []).append(position)
        self._tools: dict[int, ToolCall] = {}
        self._step: int | None = None
        self._since: int | None = None
        self._tick: int | None = None
        self._awaits_tools = False
        self._alone: tuple[int, int | None] | None = None
        """The last model call to begin with a snapshot, and the step then. Both hold until another call is seen."""
        self._began, self._spent = clock.monotonic(), 0.0

    def track(self, tracker: "Tracker", program: Program, *, every_step: bool, has_shims: bool) -> None:
        self._tracker, self._every_step = tracker, every_step
        if has_shims:
            from agentrewind_cli.program.file_writes import OutsideWrites

            left_out = [tracker.root, *(Path(path) for path in tracker.own_paths if not path.endswith("*"))]
            left_out += [Path(self.copy.root)] if self.copy else []
            with contextlib.suppress(OSError):  # The capture of draws says that there is no temporary folder.
                self.outside = OutsideWrites(left_out, program.environ)

    def placed(self, program: Program) -> Program:
        """Returns the program as it is started. In a copy at another path, it is moved there."""
        if not (relocator := (copy := self.copy or self.agent_copy) and copy.relocator):
            return program
        return Program(
            command=relocator.command([self._from_outside(word, program.folder) for word in program.command]),
            folder=Path(self.place_of(program.folder)),
            environ=relocator.variables(program.environ, self.copy.outside if self.copy else ()) | self.agents_folders,
        )

    @property
    def agents_folders(self) -> dict[str, str]:
        """The variables that lead a coding agent to the copy of its own files."""
        copy = self.copy or self.agent_copy
        return copy.agents.variables(copy.mirror) if copy and copy.relocator else {}

    def _from_outside(self, word: str, folder: Path) -> str:
        """From a folder outside the project, a relative path would lead to the real files and not to their copy."""
        path = word.partition("=")[2] if word.startswith("--") else word
        if self.copy is None or os.path.isabs(path) or is_below(os.path.realpath(folder), self.copy.root):
            return word
        real = os.path.realpath(folder / path) if os.sep in path and os.path.exists(folder / path) else ""
        return word.removesuffix(path) + real if is_below(real, self.copy.root) else word

    def moved(self, variables: Variables) -> Variables:
        relocator = self.copy.relocator if self.copy else None
        moved = {name: relocator.text(value) if relocator and value else value for name, value in variables.items()}
        return moved | self.agents_folders

    def place_of(self, path: Path) -> str:
        """Returns where the program finds a real path."""
        if not (self.copy and self.copy.relocator):
            return str(path)
        from agentrewind_cli.workspace.scratch.relocating import in_mirror

        place = in_mirror(self.copy.mirror, os.path.realpath(path))
        return place if os.path.exists(place) else str(path)

    def real(self, place: str) -> str:
        """Returns the real path for one that the program names."""
        return place.removeprefix(self.copy.mirror) if self.copy else place

    def variables(self, environ: dict[str, str], *, is_offline: bool) -> Variables:
        variables = self.outside.variables(environ) if self.outside else {}
        if self.isolation:  # A coding agent's hooks take no snapshots then.
            variables[RERUN_VARIABLE] = "1"
        if self.copy and self.copy.relocator:
            from agentrewind_cli.program.file_writes import moved_variables

            moved = list(map(Path, self.copy.moved))
            variables |= moved_variables(moved, Path(self.copy.mirror), applied(environ, variables))
            # The mirror may be inside a real repository, such as one of the home folder's settings.
            ceilings = [self.copy.mirror, environ.get("GIT_CEILING_DIRECTORIES")]
            variables["GIT_CEILING_DIRECTORIES"] = os.pathsep.join(filter(None, ceilings))
        if self.copy and self.copy.has_environment:  # uv would take the copy's new file times for a changed project.
            variables["UV_NO_SYNC"] = environ.get("UV_NO_SYNC", "1")
        if self.copy and self.copy.uv_cache:  # A write through a hard link would reach the real cache.
            variables |= {"UV_CACHE_DIR": self.copy.uv_cache, "UV_LINK_MODE": "copy"}
        if self.isolation and is_offline:
            variables |= {"UV_OFFLINE": environ.get("UV_OFFLINE", "1"), "npm_config_update_notifier": "false"}
            if self.isolation != "sandbox":  # The guard does not see ssh.
                variables["GIT_ALLOW_PROTOCOL"] = environ.get("GIT_ALLOW_PROTOCOL", "file:http:https")
        return variables

    def call_begins(self, event: Event) -> None:
        self._tick = event.began
        if isinstance(event, ToolCall):
            self._snapshot()
            self._tools[event.began] = event
        elif isinstance(event, ModelCall):
            self._snapshot_if(self._awaits_tools)
            self._alone = None if self._since is not None else (event.began, self._step)

    def call_ends(self, event: Event, codec: Codec | None) -> None:
        self._tick = event.ended
        if isinstance(event, ToolCall):
            self._snapshot(self._tools.pop(event.began, None))
            if not self._awaits_tools:
                self._step = event.step
        elif isinstance(event, ModelCall) and self._tracker:
            asks_for_tools = _may_ask_for_tools(event, codec)
            if asks_for_tools and self._alone == (event.began, self._step):
                self._step = event.step  # A coding agent starts a tool while the rest of the answer is still coming.
            self._snapshot_if(asks_for_tools or self._awaits_tools)
            # Such an agent also asks for a title or a summary while its tools run.
            if asks_for_tools or not (self._every_step and self._awaits_tools) or _ends_in_results(event, codec):
                self._awaits_tools, self._step = asks_for_tools, event.step

    def put_what_was_written(self, recorded: Sequence[Event], relocate: Callable[[bytes], bytes]) -> None:
        """Puts into the copy what these recorded calls of wrapped tools wrote."""
        for position in sorted(each for event in recorded for each in self._of_call.get(event.began, ())):
            # Of two calls that overlapped, the one that wrote last may have been served first.
            changes = [each for each in self.journal[position].changes if self._placed.get(each.path, 0) <= position]
            self._placed |= {change.path: position for change in changes}
            if self.copy:
                self.copy.place(changes, relocate)

    def finish(self, outputs_differed: int) -> WorkspaceReport | None:
        """Call this when the program has ended, and before the session is finished."""
        self._tick = None
        self._snapshot(is_last=True)
        if self.isolation is None:
            return None
        report = WorkspaceReport(isolation=self.isolation, tool_outputs_differed=outputs_differed)
        if check := self.check:
            report.files_checked, report.replaced_steps = True, list(check.repaired)
            report.put_in_place = sorted({path for paths in check.repaired.values() for path in paths})[:_MOST_LISTED]
        if copy := self.copy:
            wrote = copy.written()
            report = replace(report, path=copy.path, wrote=wrote[:_MOST_LISTED], wrote_count=len(wrote))
            report.not_restored, report.edited = copy.lost[:_MOST_LISTED], copy.edited[:_MOST_LISTED]
        return report

    def close(self) -> None:
        for part in (self._tracker, self.outside, self.check, self.copy, self.agent_copy):
            if part:
                part.close()

    def _snapshot_if(self, is_around_a_tool: bool) -> None:
        """Other steps get a snapshot too while that is cheap, so that each change has its own step."""
        if self._tracker is None:
            return
        now = clock.monotonic()
        has_time = self._spent < _FREE_SECONDS + _SHARE_OF_THE_RUN * (now - self._began)
        if is_around_a_tool or self._every_step:
            self._snapshot()
        elif self._tracker.is_watching and has_time:
            self._snapshot()
            self._spent += clock.monotonic() - now
        elif self._since is None:
            self._since = -1 if self._step is None else self._step

    def _snapshot(self, ended: ToolCall | None = None, *, is_last: bool = False) -> None:
        if self._tracker is None:
            return
        tool = ended or next(reversed(self._tools.values()), None)
        for first in self.outside.take() if self.outside else ():
            self._tracker.keep_outside(first.path, first.copy, is_lost=first.is_lost, by_tool=tool is not None)
        entry = JournalEntry(step=tool.step, call=tool.began) if tool else JournalEntry(step=self._step)
        self._tracker.snapshot(
            replace(entry, tick=self._tick, since=None if self._since == entry.step else self._since), is_last=is_last
        )
        self._since = None


def _ends_in_results(call: HttpCall, codec: Codec | None) -> bool:
    if call.request is None or codec is None:
        return False
    return any(
        codec.has_tool_results(jsonio.try_loads(item)) for item in history_of(call.request, codec)[-_LAST_ITEMS:]
    )


def _may_ask_for_tools(call: HttpCall, codec: Codec | None) -> bool:
    if call.response is None or codec is None:
        return False
    return not codec.tool_call_words or any(word.encode() in call.response.body.data for word in codec.tool_call_words)
