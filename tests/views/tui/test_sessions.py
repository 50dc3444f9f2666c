"""The list of sessions, and sessions that grow, are long or are damaged."""

import shutil
import threading

from agentrewind_cli.session.events import Message, ToolCall
from agentrewind_cli.session.loader import LoadedSession
from agentrewind_cli.session.meta import Meta, Parent
from agentrewind_cli.store.writer import SessionWriter
from agentrewind_cli.views.tui.catalog import Catalog
from agentrewind_cli.views.tui.timeline_pane import TimelinePane
from support.browser import browsing, piloted
from support.sessions import agent_run, write_session


def fork(parent, name, step, day):
    link = Parent(id=parent.id, uid=parent.meta.uid, step=step)
    events = [Message(role="user", text=f"Inside {name}.")]
    return write_session(parent.path.with_name(name), events, origin="fork", parent=link, created_at=f"2026-01-0{day}")


@piloted
async def test_forks_stand_under_their_parents_and_open(tmp_path, home, log):
    root = write_session(tmp_path / "elsewhere" / "root", agent_run(("look", {"id": 7}, "found"), "Done."))
    fork(fork(root, "one", 1, 1), "deep", 0, 3)
    doomed = fork(root, "two", 0, 2)
    (home / ".claude/projects/-app").mkdir(parents=True)
    shutil.copy(log, home / ".claude/projects/-app")
    async with browsing(root.path) as user:
        await user.sees("LOGS", "id=7 → found")
        lines = [line[2:19].rstrip() for line in user.screen.splitlines()[1:8]]
        assert lines == ["RECORDINGS", "root", "├ one @1", "│ └ deep @0", "└ two @0", "LOGS", "Tidy the projec…"]
        await user.press("shift+tab", "j", "enter")
        await user.sees("Inside one.")
        await user.press("i")
        await user.sees("Fork of  root, at step 1")
        await user.pilot.click("SessionsPane", offset=(4, 7))
        await user.sees("rm -rf build", "Source   claude")
        shutil.rmtree(doomed.path)
        fork(root, "new", 2, 4)
        await user.sees("└ new @2")
        assert "two @0" not in user.screen


@piloted
async def test_it_follows_a_recording_until_the_user_moves(tmp_path):
    writer = SessionWriter(tmp_path / "live", Meta())

    def record(step):
        writer.append(ToolCall(name=f"tool{step}", step=step, began=2 * step, ended=2 * step + 1))

    async with browsing(writer.path) as user:
        await user.sees("● recording", "No steps.")
        for step in range(30):
            record(step)
        await user.sees("Step 29 tool29", "▌29")
        await user.press("k")
        record(31)
        record(30)
        await user.sees("row 29/32", "Step 28 tool28")
        await user.press("G")
        record(32)
        writer.finish()
        await user.sees("Step 32 tool32")
        await user.until(lambda: "recording" not in user.screen)


@piloted
async def test_it_follows_a_log(log):
    first, *rest = log.read_text().splitlines(keepends=True)
    log.write_text(first + rest[0][:40])
    async with browsing(log) as user:
        await user.press("G")
        log.write_text("".join([first, *rest]))
        await user.sees("Step 10", "row 11/11")


@piloted
async def test_damage_is_named_and_what_precedes_it_is_shown(tmp_path):
    session = write_session(tmp_path / "s" / "one", [ToolCall(name="kept") for _ in range(250)])
    with (session.path / "events.jsonl").open("a") as file:
        file.write("{broken\n")
    async with browsing(session.path) as user:
        await user.sees("row 1/250", "Not all could be read")
        await user.press("i")
        assert "events.jsonl, line 251" in user.detail


@piloted
async def test_a_long_session_is_usable_while_it_loads_and_only_its_visible_lines_are_drawn(log, monkeypatch):
    go_on, drawn, spans = threading.Event(), set(), TimelinePane.spans

    def read(skipped):
        for number in range(50_000):
            if number == 100:
                go_on.wait()
            yield Message(role="user", text=f"Line {number}.")

    monkeypatch.setattr(Catalog, "items", Catalog.opening_items)
    monkeypatch.setattr(LoadedSession, "_read", property(lambda self: read, lambda self, _: None), raising=False)
    monkeypatch.setattr(TimelinePane, "spans", lambda *args: drawn.add(args[1]) or spans(*args))
    async with browsing(log, wait=False) as user:
        await user.sees("reading…", "row 1/100")
        await user.press("j", "e")
        await user.sees("Step 1 user", "No error in this session so far.")
        go_on.set()
        await user.sees("row 2/50,000")
        await user.press("G")
        await user.sees("▌49999")
    assert len(drawn) < 100
