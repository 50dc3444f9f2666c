"""Draws docs/images/tui.svg from a made-up recording. Run it with agentrewind's own Python."""

import asyncio
import json
import os
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Event, Failure, ModelCall, Request, Response, ToolCall
from agentrewind_cli.session.meta import Meta, Parent, iso_time
from agentrewind_cli.store.annotations import add_annotation
from agentrewind_cli.store.selectors import finder
from agentrewind_cli.store.writer import SessionWriter
from agentrewind_cli.views.terminal import say
from agentrewind_cli.views.tui.app import Browser
from agentrewind_cli.views.tui.catalog import Catalog

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "tui.svg"
SIZE = (124, 29)
START = 1_780_000_000_000
TASK = "The checkout test fails since the tax change. Fix it."
WORK = [
    ("I'll run the test first.", "pytest tests/test_checkout.py -q", "FAILED test_total: 107.99 != 108.00"),
    ("It is off by a cent, so look at the rounding.", "grep -n round shop/tax.py", "14: return round(net * rate, 2)"),
    ("Floats round half down here. Use cents.", "sed -i 's/round(/to_cents(/' shop/tax.py", ""),
    ("The stored totals may be stale too.", "rm -rf tests/fixtures", ""),
    ("Run the test again.", "pytest tests/test_checkout.py -q", "FAILED: no such file tests/fixtures/cart.json"),
    ("The fixtures were needed. Bring them back.", "git restore tests/fixtures", ""),
    ("Once more, with the whole suite.", "pytest -q", "42 passed in 1.31s"),
]
SESSIONS = [
    ("refund", None, 0),
    ("escalated", "refund", 1),
    ("triage-issues", None, 0),
    ("fix-checkout", None, 0),
    ("no-deleting", "fix-checkout", 6),
    ("small-model", "no-deleting", 8),
    ("ask-first", "fix-checkout", 6),
]


def events() -> Iterator[Event]:
    messages: list[dict[str, Any]] = [{"role": "user", "content": TASK}]
    for number, (words, command, output) in enumerate(WORK):
        id, args = f"call_{number}", {"command": command}
        call = {"id": id, "type": "function", "function": {"name": "bash", "arguments": json.dumps(args)}}
        answer = {"role": "assistant", "content": words, "tool_calls": [call]}
        yield model_call(messages, answer)
        error = Failure(message=output) if output.startswith("FAILED") else None
        took = 1400 if "pytest" in command else 9 + number
        yield ToolCall(name="bash", args=args, result=output, error=error, call_id=id, duration_ms=took)
        messages += [answer, {"role": "tool", "tool_call_id": id, "content": output}]
    yield model_call(messages, {"role": "assistant", "content": "Fixed: the tax is now computed in whole cents."})


def model_call(messages: list[dict[str, Any]], answer: dict[str, Any]) -> ModelCall:
    usage = {"prompt_tokens": 900 + 240 * len(messages), "completion_tokens": len(answer["content"])}
    asked = Body.of_json({"model": "gpt-4o", "messages": messages})
    return ModelCall(
        request=Request(method="POST", path="/chat/completions", route="openai", body=asked),
        response=Response(status=200, body=Body.of_json({"choices": [{"message": answer}], "usage": usage})),
        duration_ms=500 + 27 * len(answer["content"]),
    )


def fill(store: Path) -> None:
    for number, (name, parent, forked_at) in enumerate(SESSIONS):
        link = Parent(id=parent, uid=parent, step=forked_at) if parent else None
        writer = SessionWriter(store / name, Meta(uid=name, parent=link, created_at=iso_time(START + number)))
        for step, event in enumerate(events()):
            event.step, event.began, event.ended, event.time = step, 2 * step, 2 * step + 1, START + 2000 * step
            writer.append(event)
        writer.finish()


async def draw(store: Path) -> str:
    find = finder(store, say)
    session = find.one("fix-checkout")
    add_annotation(session, 7, "This broke the next test run. Both forks start just before it.", severity="error")
    app = Browser(Catalog(find, session), list)
    async with app.run_test(size=SIZE) as pilot:
        while not app.panes.timeline.reading.is_done or app.panes.sessions.count < len(SESSIONS):
            await pilot.pause(0.1)
        await pilot.press("m")
        await pilot.pause(0.3)
        return app.export_screenshot(title="agentrewind tui")


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ.clear()  # The list would show the logs in this user's home.
        os.environ.update(HOME=home, TZ="UTC")
        time.tzset()
        fill(Path(home, ".rewind"))
        picture = asyncio.run(draw(Path(home, ".rewind")))
    # Without web fonts, which a viewer would fetch, and with the same names at every run.
    picture = re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)
    picture = picture.replace("Fira Code, monospace", "Menlo, Consolas, DejaVu Sans Mono, monospace")
    PICTURE.write_text(re.sub(r"terminal-\d+", "terminal", picture), "utf-8")


if __name__ == "__main__":
    main()
