"""Two sessions side by side, their steps paired by content."""

import zlib
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from itertools import takewhile
from typing import Any, Literal

from msgspec import Struct

from agentrewind_cli.analysis.changed_files import PatchedFile
from agentrewind_cli.analysis.context import SYSTEM_ROLES, message_count, prompt_ends, since_last_answer
from agentrewind_cli.analysis.cost import spend_of
from agentrewind_cli.analysis.diff.prompts import calls_text, canonical, message_key, settings
from agentrewind_cli.analysis.listing import Overview, overview
from agentrewind_cli.analysis.summary import Summary
from agentrewind_cli.analysis.timeline import Row, timeline
from agentrewind_cli.engine import jsonpath
from agentrewind_cli.engine.align import align, similarity
from agentrewind_cli.engine.interfaces import Noise
from agentrewind_cli.engine.matching.masks import MARKER, Masks
from agentrewind_cli.engine.presets import noise_in
from agentrewind_cli.engine.reading import codec_of
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.session.events import (
    Checkpoint,
    Entropy,
    Event,
    HttpCall,
    JsonStruct,
    Message,
    ModelCall,
    Prompt,
    ToolCall,
)
from agentrewind_cli.session.model import Session

_LONGEST_FIELD = 8000
_SERVER_IDS = ("params.previous_response_id", "params.conversation")


class ComparedStep(Struct, eq=False):
    """What is compared of a step. A long field is cut short and ends in a hash of the whole."""

    step: int
    kind: str
    fields: dict[str, str]
    history: int = 0
    """A hash of the conversation's length and of the messages that no earlier step sent."""

    def whole(self) -> Hashable:
        return self.kind, *self.fields.values()

    def part(self, *names: str) -> Hashable:
        """A key made of these fields. If they are all empty, the key matches no other step."""
        values = [self.fields.get(name, "") for name in names]
        return (self.kind, self.fields["name"], *values) if any(values) else self


class FieldDifference(JsonStruct, kw_only=True):
    field: str
    before: str
    after: str


class StepChange(JsonStruct, kw_only=True):
    """`a` and `b` are its steps in the two sessions; null where it has none."""

    change: Literal["added", "removed", "changed", "moved"]
    a: int | None
    b: int | None
    kind: str
    name: str
    summary: str = ""
    differences: list[FieldDifference] = []
    similarity: float | None = None


class SessionDiff(JsonStruct, kw_only=True):
    """`similarity` is the lowest between an answer of `a` and its partner; an answer with none scores 0.

    `files` are those that either run changed and that differ at their ends, as the way from `a` to `b`. The key is
    missing if the files could not be compared, as when a session has no snapshots.
    """

    ok: bool
    failures: list[str]
    identical: bool
    a: Overview
    b: Overview
    unchanged: int
    changes: list[StepChange]
    tools_changed: bool
    token_delta: int | None
    similarity: float
    files: list[PatchedFile] | None = None


class Gates(Struct, kw_only=True):
    """What makes a comparison fail."""

    any_change: bool = False
    tool_change: bool = False
    more_errors: bool = False
    max_token_growth: float | None = None
    """In percent."""
    min_similarity: float | None = None

    def failures(self, diff: SessionDiff) -> Iterator[str]:
        if self.any_change and not diff.identical:
            yield "the sessions differ"
        if self.tool_change and diff.tools_changed:
            yield "the sequence of tools changed"
        if self.more_errors and diff.b.counts.errors > diff.a.counts.errors:
            yield f"errors rose from {diff.a.counts.errors} to {diff.b.counts.errors}"
        if self.max_token_growth is not None:
            before, after = diff.a.usage.tokens, diff.b.usage.tokens
            if before is None or after is None:
                yield "token growth cannot be checked, since a session has no token counts"
            elif (after - before) * 100 > before * self.max_token_growth:
                yield f"tokens grew from {before} to {after}, by more than {self.max_token_growth:g}%"
            elif diff.b.usage.unmetered_calls:
                yield f"token growth cannot be checked, since the token count of {diff.b.id} is partial"
        if self.min_similarity is not None and diff.similarity < self.min_similarity:
            yield f"an answer's similarity is {diff.similarity:g}, below {self.min_similarity:g}"


class Outline:
    """One pass over a session, keeping only what a comparison needs."""

    def __init__(self, session: Session, registry: Registry) -> None:
        self.steps: list[ComparedStep] = []
        self.tools: list[str] = []
        self._registry = registry
        self._sent: set[int] = set()
        self._texts: dict[str, str] = {}
        self._noise = _SessionNoise(session, registry)
        summary = Summary()
        for row in timeline(session, registry):
            summary.count(row)
            summary.usage.add(spend_of(row))  # Whole runs are compared, whoever paid for a fork's prefix.
            self._noise.see(row.event)
            if isinstance(row.event, ToolCall):
                self.tools.append(row.event.name)
                if row.event.observed and self.steps:
                    fields = self.steps[-1].fields
                    results = f"{fields.get('result', '')}\n{canonical(self._noise.hide(row.event.result))}"
                    fields["result"] = self._shortened(results.removeprefix("\n"))
            if row.event.numbered:
                whole = self._fields(row) | {"error": row.error}
                fields = {name: self._shortened(text) for name, text in whole.items()}
                self.steps.append(ComparedStep(row.event.step, row.event.kind, fields, self._history(row)))
        self.overview = overview(session, summary)

    def _shortened(self, text: str) -> str:
        if len(text) > _LONGEST_FIELD:
            checksum = zlib.crc32(text.encode("utf-8", "replace"))
            text = f"{text[:_LONGEST_FIELD]} [{len(text)} characters, {checksum:08x}]"
        return self._texts.setdefault(text, text)

    def _history(self, row: Row) -> int:
        messages = row.prompt.messages if row.prompt else []
        keys = [hash(tuple(self._noise.hide(list(message_key(message))))) for message in messages]
        fresh = tuple(key for key in keys if key not in self._sent)
        self._sent.update(fresh)
        return hash((message_count(row), fresh))

    def _fields(self, row: Row) -> dict[str, str]:
        event = row.event
        if isinstance(event, ModelCall) and row.reply:
            prompt = prompt_ends(row, self._registry)
            asked = _asked(prompt, self._noise.paths) if prompt else {}
            fields = {**asked, "text": row.reply.text, "toolCalls": calls_text(row.reply.tool_calls)}
            return {"name": row.model} | {name: self._noise.hide(text) for name, text in fields.items()}
        if isinstance(event, HttpCall):
            request, response = event.request, event.response
            sent = [request.method, request.path.partition("?")[2], request.body.text] if request else []
            return {
                "name": request.endpoint if request else "",
                "input": " ".join(filter(None, sent)),
                "result": response.body.text if response else "",
            }
        if isinstance(event, ToolCall):
            return {
                "name": event.name,
                "args": canonical(event.args),
                "result": canonical(event.stream or event.result),
            }
        if isinstance(event, Message):
            return {"name": event.role, "text": event.text}
        if isinstance(event, Checkpoint):
            return {"name": event.name, "result": canonical(event.state)}
        # A draw's value is not compared. It differs in every run, and it shows in the steps that use it.
        return {"name": f"{event.source} {event.key}".strip()} if isinstance(event, Entropy) else {"name": ""}


def _asked(prompt: Prompt, noise: jsonpath.JsonPaths) -> dict[str, str]:
    """The part of the request that belongs to this step. The history and the tool results belong to earlier ones."""
    prompt.params = jsonpath.prune(prompt.params, noise)
    system = list(takewhile(lambda message: message.role in SYSTEM_ROLES, prompt.messages))
    latest = since_last_answer(Prompt(messages=prompt.messages[len(system) :]))
    rest = {name: value for name, value in sorted(settings(prompt).items()) if name not in ("model", *_SERVER_IDS)}
    return {
        "system": "\n".join(message.content for message in system),
        "input": "\n".join(message.content for message in latest if message.role != "tool"),
        "settings": "\n".join(f"{name}: {canonical(value)}" for name, value in rest.items()),
    }


def paired(a: Outline, b: Outline) -> Iterator[tuple[ComparedStep | None, ComparedStep | None]]:
    """Every step of both in order, with its partner or None."""
    return align(
        a.steps,
        b.steps,
        ComparedStep.whole,
        lambda step: step.part("toolCalls", "args"),
        lambda step: step.part("input"),
        lambda step: step.part("text"),
        lambda step: step.part("name"),
        lambda step: step.kind if step.kind == "model_call" else step,
    )


def diff_sessions(
    a: Outline, b: Outline, gates: Gates | None = None, files: list[PatchedFile] | None = None
) -> SessionDiff:
    changes: list[StepChange] = []
    unchanged, lowest = 0, 1.0
    for old, new, moved in _with_moves(list(paired(a, b))):
        if (change := _change(old, new, moved, is_first=not changes)) is None:
            unchanged += 1
            continue
        changes.append(change)
        if old and _is_answer(old) and (old.fields["text"] or new):
            change.similarity = round(similarity(old.fields["text"], new.fields.get("text", "")) if new else 0, 4)
            lowest = min(lowest, change.similarity)
    before, after = a.overview.usage.tokens, b.overview.usage.tokens
    diff = SessionDiff(
        ok=True,
        failures=[],
        identical=not (changes or files),
        a=a.overview,
        b=b.overview,
        unchanged=unchanged,
        changes=changes,
        tools_changed=a.tools != b.tools,
        token_delta=None if before is None or after is None else after - before,
        similarity=lowest,
        files=files,
    )
    diff.failures = list(gates.failures(diff)) if gates else []
    diff.ok = not diff.failures
    return diff


def _is_answer(step: ComparedStep) -> bool:
    return "text" in step.fields and (step.kind == "model_call" or step.fields["name"] == "assistant")


def _with_moves(
    pairs: list[tuple[ComparedStep | None, ComparedStep | None]],
) -> Iterator[tuple[ComparedStep | None, ComparedStep | None, bool]]:
    """A step that was removed in one place and added in another is given once, as moved."""
    added: dict[Hashable, deque[ComparedStep]] = defaultdict(deque)
    for old, new in pairs:
        if new and not old:
            added[new.whole()].append(new)
    moves = {old: added[old.whole()].popleft() for old, new in pairs if old and not new and added[old.whole()]}
    arrived = set(moves.values())
    for old, new in pairs:
        if old in moves:
            yield old, moves[old], True
        elif new not in arrived:
            yield old, new, False


def _change(old: ComparedStep | None, new: ComparedStep | None, moved: bool, *, is_first: bool) -> StepChange | None:
    step = new or old
    assert step is not None
    change = StepChange(
        change="moved" if moved else "changed",
        a=old.step if old else None,
        b=new.step if new else None,
        kind=step.kind,
        name=step.fields["name"],
    )
    if not old or not new:
        change.change = "removed" if old else "added"
    if not old or not new or moved:
        texts = (step.fields.get(name) for name in ("args", "text", "toolCalls", "input"))
        change.summary = next(filter(None, texts), "")
        return change
    for name in old.fields | new.fields:
        before, after = old.fields.get(name, ""), new.fields.get(name, "")
        # If a call was inserted after the user's message, the input only moved to that call. That is no change.
        if before != after and (name != "input" or is_first or (before and after)):
            change.differences.append(FieldDifference(field=name, before=before, after=after))
    # After the first change every history differs, so only the first such difference is reported.
    if is_first and not change.differences and old.history != new.history:
        change.summary = "earlier messages in the request differ"
    return change if change.differences or change.summary else None


class _SessionNoise:
    """The noise that codecs and presets declare. After `see`, it holds the rules of the latest model call."""

    def __init__(self, session: Session, registry: Registry) -> None:
        self._registry = registry
        self._folders = [session.meta.project]
        self._by_endpoint: dict[tuple[str, str], tuple[jsonpath.JsonPaths, Masks]] = {}
        self.paths: jsonpath.JsonPaths = frozenset()
        self._masks = Masks(Noise())

    def see(self, event: Event) -> None:
        if not (isinstance(event, ModelCall) and event.request):
            return
        endpoint = event.request.route, event.request.endpoint
        if endpoint not in self._by_endpoint:
            codec = codec_of(event, self._registry)
            noise = noise_in([event], self._registry) + (codec.noise if codec else Noise())
            self._by_endpoint[endpoint] = frozenset(map(jsonpath.parse, noise.paths)), Masks(noise, self._folders)
        self.paths, self._masks = self._by_endpoint[endpoint]

    def hide(self, value: Any) -> Any:
        """A text, or the texts inside a JSON value, with `<noise>` for each noisy part."""
        if isinstance(value, str):
            return self._masks.blur(value, []).replace(MARKER, "<noise>")
        if isinstance(value, dict):
            return {key: self.hide(item) for key, item in value.items()}
        return [self.hide(item) for item in value] if isinstance(value, list) else value
