"""The views of the detail pane, and that recorded text stays text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.session.events import Checkpoint, Message, Note, ToolCall
from agentrewind_cli.store.annotations import add_annotation
from agentrewind_cli.store.selectors import finder
from agentrewind_cli.views.tui.feed import Feed, searchable
from agentrewind_cli.views.tui.page import Page
from agentrewind_cli.views.tui.prompt_pages import prompt_page
from agentrewind_cli.views.tui.step_pages import session_page, step_page
from support import sessions
from support.browser import browsing, piloted
from support.sessions import agent_run, chat, write_session

NASTY = "[/b][red]\x1b]0;x\x07\x1b[2J\x9b\u202e\ud800"
SPELLED = r"[/b][red]\x1b]0;x\x07\x1b[2J\x9b\u202e\ud800"


@piloted
async def test_prompt_and_diff_of_a_recording(tmp_path):
    def call(tone, lane="0", **request):
        messages = [{"role": "system", "content": f"Be {tone} today."}, sessions.user("Hello.")]
        return chat(messages, "Hi.", lane=lane, request=request)

    session = write_session(tmp_path / "s" / "one", [call("kind"), call("other", "1"), call("curt", temperature=1)])
    async with browsing(session.path) as user:
        await user.press("d")
        await user.sees("Step 0 is the first model call of its lane.")
        await user.press("G")
        await user.sees("Step 0 to step 2", "Be [-kind-]{+curt+} today.", "~ params.temperature")
        await user.press("p")
        await user.sees("Prompt of step 2", "2 messages to gpt-4o", "Be curt today.")
        await user.press("p")
        await user.sees("Step 2 gpt-4o")


@piloted
async def test_prompt_and_diff_of_a_log(log):
    async with browsing(log) as user:
        await user.press("]", "d")
        assert user.detail.startswith("Step 3 to step 6")
        assert "The log kept no request." in user.detail
        assert "+ user \nNow run the tests." in user.detail
        assert "Tidy the project." not in user.detail
        await user.press("p")
        assert "1. user \nTidy the project." in user.detail


@piloted
async def test_checkpoint_state_and_what_changed(tmp_path):
    events = [Note(text="start"), *(Checkpoint(name="cart", state={"items": n, "user": "a"}) for n in (1, 2))]
    async with browsing(write_session(tmp_path / "s" / "one", [*events, ToolCall(name="pay")]).path) as user:
        await user.press("c")
        await user.sees("No checkpoint was saved")
        await user.press("G")
        await user.sees("Checkpoint cart  step 1, against step 0", '-  "items": 1', '+  "items": 2', '"user": "a"')
        await user.press("p")
        await user.sees("This session has no model call")


@piloted
async def test_recorded_text_is_neither_markup_nor_escape_codes(tmp_path):
    events = [
        ToolCall(name=NASTY, command="rm 'a\x1b[2Jb'", category="bash", args={NASTY: NASTY}, result=NASTY, lane=NASTY),
        Message(role=NASTY, text=NASTY, site=NASTY),
        Checkpoint(name=NASTY, state=NASTY),
        *agent_run((NASTY, {"a": NASTY}, NASTY), NASTY, system=NASTY),
    ]
    session = write_session(tmp_path / "s" / "[b]\x1b[1m", events, title=NASTY, tags=[NASTY])
    add_annotation(session, 0, NASTY, author=NASTY)
    async with browsing(session.path, size=(160, 40)) as user:
        await user.sees(f"─ {SPELLED} ─", f"* {SPELLED}", r"[b]\x1b[1m")
        for key in ("enter", *"jjjjjpdci", "shift+tab"):
            await user.press(key)
            assert user.screen.replace("\n", "").isprintable(), key
            assert SPELLED in user.screen
        assert "Removed" in user.app.clipboard
        assert user.app.clipboard.isprintable()


@settings(max_examples=60)
@given(st.text("ab 漢é\n\t\x1b🙂", max_size=120), st.integers(2, 30))
def test_wrapping_loses_nothing_and_fits(text, width):
    page = Page([(text[:7], "red"), (text[7:], "")])
    lines = ["".join(piece for piece, _ in page.spans(*line, "b a")) for line in page.lines(width)]
    assert "".join(lines) == page.text.replace("\n", "")
    assert max(map(cell_len, lines)) <= width


def test_search_need_not_allow_for_json_escapes():
    assert 'say "hi"\nc:\\x' in searchable(Row(ToolCall(name="t", args={"a": ['Say "hi"\nC:\\x']})))


@pytest.mark.slow
def test_every_step_of_the_public_logs_can_be_shown(shared):
    shown = 0
    for session in finder(None, print).all(str(shared / "logs")):
        feed = Feed(lambda session=session: session)
        feed._read(session)
        reading = feed.reading
        assert session.id in Page(session_page(reading, ())).text
        for step in reading.steps:
            shown += bool(Page(step_page(step.row, ())).text)
        if reading.summary.counts.model_calls:
            assert Page(prompt_page(reading, len(reading.steps) - 1)).text.startswith("Prompt of step")
    assert shown > 1000
