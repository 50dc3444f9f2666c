"""What is checked in place of an ignored tool's output: whether it succeeded, and which files it left."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from agentrewind_cli.engine.differences import Difference
from agentrewind_cli.engine.drift import Drift, Explainer
from agentrewind_cli.engine.matching.matcher import Match, Matcher
from agentrewind_cli.engine.matching.output_pairs import OutputPair
from agentrewind_cli.engine.reading import read_reply
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import Event, ModelCall, ToolRequest

_MOST_NAMED, _MOST_LISTED = 3, 50
_LONGEST_QUOTE = 200
_HOW = {"changed": "is not as recorded", "added": "is there but was not recorded", "removed": "is missing"}


class WrongFile(NamedTuple):
    difference: Difference
    step: int | None
    """The step that should have changed the file, if there is one."""


class FileCheck(Protocol):
    def wrong_files(self, call: Event | None) -> list[WrongFile] | None:
        """Compares the files with those that the recorded call found, or with the last ones. None if tools may run."""

    def settle(self) -> None:
        """Puts in place the recorded times, ignored files and git state of the moment that was just compared."""

    def repair(self, step: int, *, has_failed_tool: bool) -> bool:
        """Puts the recorded files in place of the wrong ones. Returns whether that was allowed and has worked."""


class Effects(NamedTuple):
    """How the tools before one call went differently."""

    outcomes: list[tuple[OutputPair, bool]]
    """Each call that has another outcome, with whether it now fails."""
    files: list[WrongFile] | None

    @staticmethod
    def before(match: Match | None, matcher: Matcher, files: FileCheck | None) -> "Effects":
        """Without a match, these are the effects at the end of the run."""
        outcomes = matcher.outputs.with_other_outcome(match.event, match.ask) if match else []
        return Effects(outcomes, files.wrong_files(match.event if match else None) if files else None)

    @property
    def differ(self) -> bool:
        return bool(self.outcomes or self.files)

    def drift(self, match: Match | None, matcher: Matcher, explainer: Explainer) -> Drift:
        shown = explainer.hiding_secrets_of(match.ask if match else None)
        files = [replace(each, path=shown(each.path)) for each, _ in (self.files or [])]
        sentences = [f"The file {each.path} {_HOW[each.change]}." for each in files[:_MOST_NAMED]]
        if len(files) > _MOST_NAMED:
            sentences.append(f"{len(files) - _MOST_NAMED} more differ.")
        sentences += [_outcome(*each, shown) for each in self.outcomes[:1]]
        return Drift(
            kind="effect",
            step=self.step(match, matcher),
            message=" ".join(sentences),
            differences=files[:_MOST_LISTED],
        )

    def step(self, match: Match | None, matcher: Matcher) -> int:
        """The step that asked for the tool."""
        calls = [event for event in matcher.events if isinstance(event, ModelCall)]
        earlier = [event for event in calls if match is None or event.ended < match.event.began]
        if asked := next((pair.call for pair, _ in self.outcomes if pair.call), None):
            for event in reversed(earlier):
                if (reply := read_reply(event, matcher.registry)) and _has(reply.tool_calls, asked):
                    return event.step
        steps = [each.step for each in self.files or () if each.step is not None]
        return min(steps, default=earlier[-1].step if earlier else 0)


def _has(calls: Sequence[ToolRequest], asked: ToolRequest) -> bool:
    return any(call.id == asked.id if call.id else call.name == asked.name for call in calls)


def _outcome(pair: OutputPair, fails_now: bool, shown: Callable[[str], str]) -> str:
    def quoted(text: str) -> str:
        text = " ".join(shown(text).split())  # It is cut last, because a part of a secret would not be found.
        return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."

    what = "A command"
    if call := pair.call:
        args = call.args if isinstance(call.args, str) else jsonio.dumps(call.args).decode()
        what = f"The tool {call.name} ({quoted(args)})"
    if fails_now:
        return f"{what} succeeded in the recording, but now fails: {quoted(pair.live.text)}"
    return f"{what} failed in the recording, but now succeeds."
