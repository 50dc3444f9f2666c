"""Sends each recorded request again, and compares the new answer with the recorded one."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from agentrewind_cli.analysis.cost import Spend, spend_of
from agentrewind_cli.analysis.timeline import Row, timeline
from agentrewind_cli.engine.align import similarity
from agentrewind_cli.engine.interfaces import Overrides
from agentrewind_cli.engine.redaction import shown
from agentrewind_cli.errors import RewindError, Say
from agentrewind_cli.explore import Count
from agentrewind_cli.explore.fork import live
from agentrewind_cli.explore.fork.live import LiveOptions
from agentrewind_cli.explore.fork.report import total_spend
from agentrewind_cli.gateway.destination import Destination
from agentrewind_cli.gateway.source import Source
from agentrewind_cli.installed import installed
from agentrewind_cli.program.child import Program
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import JsonStruct, ModelCall, Reply, Request, ToolRequest
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.placeholders import PLACEHOLDER, restore_value, without_numbers
from agentrewind_cli.store.sources import address


class CompareOptions(Struct, kw_only=True):
    model: str | None = None
    system: str | None = None
    first: int | None = None
    last: int | None = None
    site: str | None = None
    min_similarity: float = 1
    concurrency: Count = 1
    live: LiveOptions = field(default_factory=LiveOptions)


class ComparedAnswer(JsonStruct, kw_only=True):
    model: str
    text: str
    tool_calls: list[ToolRequest]
    usage: Spend
    latency_ms: float | None
    error: str = ""


class ComparedCall(JsonStruct, kw_only=True):
    step: int
    site: str
    same: bool
    differences: list[Literal["text", "toolCalls", "error"]]
    similarity: float
    """This is the share of words that the two texts have in the same order."""
    recorded: ComparedAnswer
    live: ComparedAnswer


class ComparedTotals(JsonStruct, kw_only=True):
    usage: Spend
    latency_ms: float | None


class ModelComparison(JsonStruct, kw_only=True):
    ok: bool
    """This is True if every live call was answered."""
    dry_run: bool = False
    session: str
    model: str | None
    steps: list[int]
    skipped: list[int]
    """These model calls failed, were incomplete or were edited, so they have no answer to compare with."""
    differing: int
    calls: list[ComparedCall]
    recorded: ComparedTotals
    live: ComparedTotals


class Comparing:
    """The constructor checks the options and sends nothing. `run` does the work."""

    def __init__(self, session: Session, options: CompareOptions, say: Say) -> None:
        self._session = session
        self._options = options
        self._stopped = threading.Event()
        self._source = Source(session, Program(), say)
        self._rules = self._source.secret_rules()
        rows = [row for row in timeline(session, installed()) if self._is_chosen(row)]
        self.rows = list(filter(_is_answered, rows))
        self._skipped = [row.event.step for row in rows if not _is_answered(row)]
        if not self.rows:
            problem = f"{session.id} has no successful model call in the chosen steps."
            raise RewindError(problem, "`agentrewind inspect` shows its steps.")
        self._calls = {event.began: event for event in self._source.events if isinstance(event, ModelCall)}
        self._targets: dict[str, live.Target] = {}
        requests = [self._request(row) for row in self.rows]
        for request in requests:
            self._add_target(request)
        if any(PLACEHOLDER.search(request.body.text) for request in requests):
            say("Some requests hold secrets that are not in this machine's vault. They are sent as placeholders.")

    def _check_provider(self) -> None:
        for target in self._targets.values():
            target.check(needs_key=True)

    def dry_run(self, *, check_provider: bool) -> ModelComparison:
        if check_provider:
            self._check_provider()
        return replace(self._comparison([]), dry_run=True, recorded=_totals(map(self._recorded, self.rows)))

    def run(self, on_call: Callable[[ComparedCall], None] = lambda call: None) -> ModelComparison:
        self._check_provider()
        calls: list[ComparedCall] = []
        threads = ThreadPoolExecutor(self._options.concurrency)
        try:
            for call in threads.map(self._compared, self.rows):
                calls.append(call)
                on_call(call)
        finally:
            self._stopped.set()
            threads.shutdown(wait=False, cancel_futures=True)
        return self._comparison(calls)

    def _comparison(self, calls: list[ComparedCall]) -> ModelComparison:
        return ModelComparison(
            ok=not any(call.live.error for call in calls),
            session=address(self._session),
            model=self._options.model,
            steps=[row.event.step for row in self.rows],
            skipped=self._skipped,
            differing=sum(not call.same for call in calls),
            calls=calls,
            recorded=_totals(call.recorded for call in calls),
            live=_totals(call.live for call in calls),
        )

    def _is_chosen(self, row: Row) -> bool:
        event, options = row.event, self._options
        in_range = (options.first or 0) <= event.step and (options.last is None or event.step <= options.last)
        return isinstance(event, ModelCall) and in_range and options.site in (None, event.site)

    def _request(self, row: Row) -> Request:
        call = self._calls.get(row.event.began, row.event)
        assert isinstance(call, ModelCall)
        return live.request_of(call, self._source.matcher.bindings, self._options.live, as_sent=True)

    def _add_target(self, request: Request) -> None:
        """Finds where the requests of this route go, unless that is already known."""
        chosen = self._options.live
        if request.route not in self._targets:
            if self._targets and not chosen.chosen_provider() and (chosen.base_url or chosen.api_key_env):
                problem = "The session uses several providers, and one address or key cannot serve them all."
                raise RewindError(problem, "Add --provider, or use --upstream NAME=URL.")
            live.check_host(self._source, request, chosen)
            routes = chosen.routes_for(self._source, request, is_only=True)
            target = self._targets[request.route] = live.Target(chosen, request, routes, self._source)
            if target.remark:
                self._source.say(target.remark)
            self._rules.learn(target.key, "key")
            live.check_model(self._destination(request), request, live.codec_for(request), self._options.model)

    def _destination(self, request: Request) -> Destination:
        return self._targets[request.route].destination(brings_key=False)

    def _compared(self, row: Row) -> ComparedCall:
        request, options = self._request(row), self._options
        codec = live.codec_for(request)
        request = codec.override(request, Overrides(system=options.system, model=options.model))
        call = ModelCall(request=request)
        live.send(call, codec, self._destination(request), self._stopped)
        reply = codec.read_response(request, call.response) if call.response else Reply()
        error = reply.error or (call.error.message if call.error else "")
        old, new = self._recorded(row), self._answer(Row(call, options.model or row.model, reply, error=error))
        alike = similarity(old.text, new.text)
        differences: list[Literal["text", "toolCalls", "error"]] = ["error"] if new.error else []
        if not new.error and alike < options.min_similarity:
            differences.append("text")
        if not new.error and _canonical(old.tool_calls) != _canonical(new.tool_calls):
            differences.append("toolCalls")
        return ComparedCall(
            step=row.event.step,
            site=row.event.site,
            same=not differences,
            differences=differences,
            similarity=round(alike, 4),
            recorded=old,
            live=new,
        )

    def _recorded(self, row: Row) -> ComparedAnswer:
        reply = restore_value(msgspec.to_builtins(row.reply), self._source.vault)
        return self._answer(replace(row, reply=msgspec.convert(reply, Reply)))

    def _answer(self, row: Row) -> ComparedAnswer:
        """Redacts an answer. Placeholder numbers and call ids are dropped, because they differ between the sides."""
        reply = row.reply or Reply()
        asked = [{"name": call.name, "args": call.args} for call in reply.tool_calls]
        text, asked, error = without_numbers(shown([reply.text, asked, row.error], self._rules))
        return ComparedAnswer(
            model=row.model,
            text=text,
            tool_calls=msgspec.convert(asked, list[ToolRequest]),
            usage=spend_of(row),
            # A step that a fork served from its parent took no time at the provider.
            latency_ms=row.event.duration_ms if row.event.provenance == "live" else None,
            error=error,
        )


def _is_answered(row: Row) -> bool:
    event = row.event
    is_whole = isinstance(event, ModelCall) and event.end == "complete" and event.provenance != "stub"
    return is_whole and row.reply is not None and not row.error


def _canonical(calls: list[ToolRequest]) -> list[bytes]:
    """Sorts the tool calls of one answer, because their order has no meaning."""
    return sorted(jsonio.dumps([call.name, call.args], sort_keys=True) for call in calls)


def _totals(given: Iterable[ComparedAnswer]) -> ComparedTotals:
    answers = list(given)
    times = [answer.latency_ms for answer in answers if answer.latency_ms is not None]
    return ComparedTotals(
        usage=total_spend(answer.usage for answer in answers), latency_ms=round(sum(times), 1) if times else None
    )
