"""What the debugger shows of a held call. Secrets are redacted, as everywhere else."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from agentrewind_cli.engine.drift import describe
from agentrewind_cli.engine.reading import read_prompt, read_reply
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.explore.debug.stops import Changed, Stop, content_of
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import Entropy, Event, HttpCall, ModelCall, Prompt, PromptMessage, ToolCall
from agentrewind_cli.views.details import print_message, print_messages
from agentrewind_cli.views.drift import print_drift
from agentrewind_cli.views.terminal import count_of, one_line, print_fields, print_styled

_WIDTH = 100
_STEPS_AROUND = 4


class StopView:
    def __init__(self, registry: Registry, redacted: Callable[[Any], Any]) -> None:
        self._registry = registry
        self._redacted = redacted

    def headline(self, stop: Stop) -> None:
        print_styled((f"Stopped at {_step_name(stop)}: ", "bold"), self._title(stop.ask))
        if gist := self._gist(stop.ask):
            print_styled((f"  {one_line(gist, _WIDTH)}", "dim"))
        if stop.drift:
            print_drift(stop.drift, stderr=False)
        self.changes(stop)

    def changes(self, stop: Stop) -> None:
        for change in stop.changes:
            print_styled((f"  {change.path}", "cyan"), f" at {_step_name(stop)}: {self._change(change)}")

    def surroundings(self, stop: Stop, steps: Sequence[Event], waiting: int) -> None:
        here = next((index for index, event in enumerate(steps) if event.step >= stop.step), len(steps))
        for event in steps[max(0, here - _STEPS_AROUND) : here + _STEPS_AROUND + 1]:
            arrow, style = ("->", "bold") if event.step == stop.step else ("  ", "")
            print_styled((f"{arrow} {event.step:3}  {self._title(event)}", style))
        if waiting:
            print(f"Waiting behind it: {count_of(waiting, 'call')}.")

    def request(self, ask: Event) -> None:
        if (prompt := self._prompt(ask)) is None:
            return self.values([content_of(ask)])
        params = self._short([prompt.params]) if prompt.params else ""
        tools = ", ".join(tool.name for tool in prompt.tools)
        print_fields({"Model:": prompt.model, "Tools:": tools, "Parameters:": params})
        print_messages(prompt.messages)

    def response(self, recorded: Event) -> None:
        if isinstance(recorded, HttpCall):
            self._http_response(recorded)
        elif isinstance(recorded, ToolCall):
            self.values([msgspec.to_builtins(recorded.error) or recorded.stream or recorded.result])
        elif isinstance(recorded, Entropy):
            self.values([recorded.value])
        else:
            print("A checkpoint gets no answer. Its state is the recorded one.")

    def values(self, values: Sequence[Any]) -> None:
        for value in values:
            print_styled(jsonio.pretty(self._redacted(value)).decode().rstrip())

    def watched(self, path: str, values: list[Any] | None) -> None:
        print_styled((path, "cyan"), f" = {self._short(values)}" if values else " names nothing yet.")

    def _http_response(self, call: HttpCall) -> None:
        if call.response is None:
            print_styled(f"No response was recorded ({call.end}).")
        elif (reply := read_reply(call, self._registry)) and not reply.error:
            message = PromptMessage(role="assistant", content=reply.text, reasoning=reply.reasoning)
            message.tool_calls = reply.tool_calls
            print_message("<-", msgspec.convert(self._redacted(msgspec.to_builtins(message)), PromptMessage), "bold")
        else:
            error = reply.error if reply else call.response.body.text
            print_styled(f"HTTP {call.response.status}: {self._redacted(error)}")

    def _prompt(self, ask: Event) -> Prompt | None:
        prompt = read_prompt(ask, self._registry) if isinstance(ask, ModelCall) else None
        return prompt and msgspec.convert(self._redacted(msgspec.to_builtins(prompt)), Prompt)

    def _title(self, event: Event) -> str:
        what = describe(event).removeprefix("the ")
        if isinstance(event, ModelCall):
            what = f"model call {what}"
        site = f" (site {event.site})" if event.site not in ("", getattr(event, "name", "")) else ""
        return one_line(self._redacted(what + site), _WIDTH)

    def _gist(self, ask: Event) -> str:
        if (prompt := self._prompt(ask)) and prompt.messages:
            last = prompt.messages[-1]
            return f"{prompt.model}, {count_of(len(prompt.messages), 'message')}; {last.role}: {last.content}"
        return "" if isinstance(ask, Entropy) or not (content := content_of(ask)) else self._short([content])

    def _change(self, change: Changed) -> str:
        old, new = change.old, change.new
        if old is None:
            return self._short(new)
        if len(old) == len(new) == 1 and isinstance(old[0], list) and isinstance(new[0], list):
            old, new = old[0], new[0]
        # A conversation grows at its end, which a shortened value would not show.
        if len(new) > len(old) and new[: len(old)] == old:
            return f"gained {self._short(new[len(old) :])}"
        return f"{self._short(change.old or [])} -> {self._short(change.new)}"

    def _short(self, values: list[Any]) -> str:
        return one_line(jsonio.dumps(self._redacted(values[0] if len(values) == 1 else values)).decode(), _WIDTH)


def _step_name(stop: Stop) -> str:
    return f"step {stop.step}" if stop.step >= 0 else "a live call"
