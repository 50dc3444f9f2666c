"""Moving, narrowing, copying and commenting, at 80x24."""

from textual import events

from agentrewind_cli.session.events import Message, ModelCall, Reply
from agentrewind_cli.store.annotations import read_annotations
from support.browser import browsing, piloted
from support.logs import sessions
from support.sessions import write_session


@piloted
async def test_three_panes_and_every_key_fit_a_small_terminal(log):
    async with browsing(log) as user:
        await user.sees("Sessions", "rm -rf build", "Step 0 user", "row 1/11", "1 error", "? keys")
        await user.press("?")
        await user.sees("Copy the rollback hint", "These keys; quit", "or text to look for")
        await user.press("q", "z")
        await user.sees("All done.")
        assert "Sessions" not in user.screen
        await user.press("escape", "s")
        await user.sees("Step 0 user")
        assert "Sessions" not in user.screen


@piloted
async def test_jumps(log):
    async with browsing(log) as user:
        for key, step in zip("]G[[exxXgjk", (5, 10, 5, 0, 7, 9, 4, 9, 0, 1, 0), strict=True):
            await user.press(key)
            assert user.step == step, key
        await user.answer(":", "8")
        assert user.step == 8
        await user.press("]")
        await user.sees("No later turn in this session.")
        await user.answer(":", "99")
        await user.sees("No step 99 in this session.")
        await user.answer(":", "x")
        await user.sees("'x' is not a number.")
        assert user.step == 8


@piloted
async def test_enter_copies_the_rollback_hint(log):
    async with browsing(log) as user:
        await user.press("enter")
        await user.sees("This step has no rollback hint.")
        assert user.app.clipboard == ""
        await user.press("x", "enter")
        await user.sees("Copied the rollback hint of step 4.", "Rollback: Removed")
        assert "`git restore -- /app/build`" in user.app.clipboard
        await user.press("x", "y")
        assert "-x = 1\n+x = 2\n" in user.app.clipboard


@piloted
async def test_search_shows_the_match_and_goes_round(log):
    async with browsing(log) as user:
        await user.answer("/", "NEEDLE")
        await user.sees("a Needle here")
        assert user.step == 2
        await user.press("n")
        assert user.step == 7
        await user.press("n")
        await user.sees("The search wrapped around.")
        await user.press("/", "p", "y")
        assert user.step == 6
        await user.press("escape")
        assert (user.step, user.panes.timeline.query_text) == (2, "needle")
        await user.answer("/", "(absent")
        await user.sees("No match in this session.")


@piloted
async def test_text_typed_in_one_burst_is_not_taken_for_commands(log):
    async with browsing(log) as user:
        for key, character in [("slash", "/"), *zip("quiz", "quiz", strict=True)]:
            user.app.post_message(events.Key(key, character))
        await user.sees("Search quiz")
        assert user.app.is_running


@piloted
async def test_filter_keeps_the_place(log):
    async with browsing(log, words="edit user") as user:
        assert user.rows == 3
        await user.press("j")
        for words, rows in {"bash": 3, "bash errors": 1, "destructive turn:1": 1, "tool needle": 2, "zzz": 0}.items():
            await user.answer("f", words)
            assert user.rows == rows, words
        await user.sees("No step passes the filter.", "filter: zzz")
        await user.press(*"eEj][", "enter", "a", "d", "escape")
        await user.answer("f", "turn:x")
        await user.sees("'x' is not a number.", "filter: zzz")
        await user.press("escape")
        assert (user.rows, user.step) == (11, 5)


@piloted
async def test_thinking_is_hidden_until_asked_for(tmp_path):
    events = [Message(role="user", text="Hi."), Message(role="assistant", text="Pondering.", thinking=True)]
    events.append(ModelCall(reply=Reply(text="Hello.", reasoning="Musing.")))
    async with browsing(write_session(tmp_path / "s" / "one", events).path) as user:
        await user.sees("Hello.")
        assert (user.rows, "Musing." in user.screen) == (2, False)
        await user.press("t")
        await user.sees("Pondering.", "Musing. → Hello.")


@piloted
async def test_a_comment_is_redacted_kept_and_found_again(log, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "dummy-value-0123456789")
    before = log.read_bytes()
    async with browsing(log) as user:
        await user.press("x")
        await user.answer("a", "Wrong folder, dummy-value-0123456789")
        await user.sees("4*!", "* Wrong folder, [redacted]")
        await user.press("g", "m")
        assert user.step == 4
    assert [(each.step, each.text) for each in read_annotations(sessions(log)[0])] == [(4, "Wrong folder, [redacted]")]
    assert log.read_bytes() == before
