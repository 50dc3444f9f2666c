import json
import multiprocessing
import tempfile
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import pytest

from agentrewind_cli.analysis.stats.anomalies import Watch
from agentrewind_cli.analysis.stats.jobs import Job, gather, run_here, run_job
from agentrewind_cli.analysis.timeline import timeline
from agentrewind_cli.executors import InlineExecutor
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import Message, ModelCall, Reply, ToolCall, Usage
from agentrewind_cli.session.loader import LoadedSession
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.store.session_filter import SessionFilter
from agentrewind_cli.store.sources import SessionFile
from support.sessions import agent_run, chat, user, write_session

WORK = ("Tidy up", ("rm a.txt", ""), ("echo 'rm x'", ""), ("git reset --hard && rm -r b", ""))


def test_one_session(arw, refund, claude):
    stats = arw.json("stats", "refund")
    assert (stats["sessions"], stats["counts"]["modelCalls"], stats["counts"]["errors"]) == (1, 3, 1)
    assert stats["categories"] == {"bash": 0, "edit": 0, "write": 0, "read": 0, "mcp": 0, "other": 2}
    assert stats["usage"] == {"inputTokens": 30, "outputTokens": 15, "costUsd": 0.000225}
    assert stats["models"] == [{"model": "gpt-4o", "calls": 3, "usage": stats["usage"]}]
    assert stats["tools"] == [{"name": "lookup", "calls": 1, "errors": 0}, {"name": "pay", "calls": 1, "errors": 1}]
    found = arw.json("stats", claude("s1", *WORK))["destructive"]
    assert [(use["command"], use["calls"], use["step"]) for use in found] == [("rm", 2, 6), ("git reset --hard", 1, 6)]


@pytest.mark.parametrize(
    ("words", "ids"),
    [
        ("", {"refund", "old", "new"}),
        ("--all", {"refund", "old", "new"}),
        ("--store .rewind", {"refund"}),
        (".rewind old old", {"refund", "old"}),
        ("--source claude", {"old", "new"}),
        ("--source record", {"refund"}),
        ("--project blog", {"new"}),
        ("--source claude --since 2020-06-01", {"new"}),
        ("old --since 2020-06-01", set()),
    ],
)
def test_which_sessions_count(arw, refund, claude, words, ids):
    claude("old", *WORK, day="2020-01-01")
    claude("new", *WORK, day="2021-01-01", project="/proj/blog")
    stats = arw.json("stats", *words.split())
    assert ({use["id"] for use in stats["bySession"]}, stats["sessions"]) == (ids, len(ids))
    assert stats["counts"]["modelCalls"] == 3 * len(ids)


def test_since_counts_only_the_later_part_of_a_session(arw, claude):
    assert arw.json("stats", claude("s1", *WORK), "--since", "2026-03-01T12:03Z")["counts"]["toolCalls"] == 1


def test_a_resumed_history_and_a_subagent_count_once(arw, claude, home):
    claude("first", *WORK)
    claude("resumed", *WORK, "More", ("pwd", "/"), ids="first")
    claude("agent-a1", "Look", ("ls", ""), folder="projects/p/first/subagents", day="2026-03-02", isSidechain=True)
    for words in ([], [home / ".claude"], [home / ".claude", "--no-subagents"]):
        stats = arw.json("stats", *words)
        assert (stats["counts"]["toolCalls"], stats["usage"]["outputTokens"]) == (5, 50), words
        assert stats["destructive"][0]["calls"] == 2
    calls = [arw.json("stats", "first", *flags)["counts"]["toolCalls"] for flags in ([], ["--no-subagents"])]
    assert calls == [4, 3]


def test_what_cannot_be_read_is_said(arw, refund, claude):
    (write_session(arw.store / "broken").path / "events.jsonl").write_text("{\n")
    with claude("s1", *WORK).open("a") as log:
        log.write('{"type": "novel"}\n{"cut')
    result = arw("stats", "--json")
    assert (json.loads(result.stdout)["sessions"], sum(json.loads(result.stdout)["skipped"].values())) == (2, 2)
    assert "Skipped broken" in result.stderr and "Skipped 2 records" in result.stderr
    assert "events.jsonl, line 1" in arw("stats", "refund", "broken", status=2).stderr


def test_nothing_to_count_is_explained(arw):
    assert "There is no session" in arw("stats", status=2).stderr


def test_jobs_give_the_same_in_fresh_processes(arw, refund, claude):
    arw("pack", "refund", "refund.rewind")
    paths = [arw.folder / "refund.rewind", claude("first", *WORK), claude("resumed", *WORK, "More", ids="first")]
    places = dict.fromkeys(map(SessionFile, paths), True)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        runs = [partial(run_here, each) for each in (pool, InlineExecutor())]
        far, near = (gather(places, SessionFilter(), run, pytest.fail, subagents=True) for run in runs)
    assert (far, far.repeated_events, far.counts.model_calls) == (near, 7, 6)


def test_a_job_leaves_no_copy_of_a_bundle(arw, refund, monkeypatch, tmp_path_factory):
    arw("pack", "refund", "refund.rewind")
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    assert len(run_job(Job(file=SessionFile(arw.folder / "refund.rewind"))).tallies) == 1
    assert list(scratch.iterdir()) == []


def test_a_long_log_is_not_held_in_memory(claude):
    run_job(Job(file=SessionFile(claude("warm", *WORK))))
    path = claude("long", "Go", *[(f"cat {number}", "x" * 50_000) for number in range(600)])
    tracemalloc.start()
    result = run_job(Job(file=SessionFile(path)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.tallies[0].categories["bash"], peak < path.stat().st_size / 5) == (600, True)


def test_tables_on_a_terminal_and_in_a_pipe(arw, claude, terminal):
    claude("s1", "\x1b[2JGo", *[("rm \x1b[2Jx " + "y " * 60, "")] * 3)
    shown = terminal("stats", columns=80)
    assert "\x1b" not in shown and max(map(len, shown.splitlines())) <= 80
    assert "3 (bash 3)" in shown and "The same call 3 times" in shown
    assert "claude-sonnet-4-5\t3\t300\t30\t$0.0014" in arw("stats").stdout


def test_real_logs_give_the_expected_counts(arw, shared):
    for name, expected in json.loads((shared / "logs/expected.json").read_bytes()).items():
        stats = run_job(Job(file=SessionFile(shared / "logs" / name), subagents=False))
        tokens = [tally.session.usage.output_tokens for tally in stats.tallies]
        found = {
            "tool_calls": sum(tally.session.counts.tool_calls for tally in stats.tallies),
            "shell_calls": sum(tally.categories["bash"] for tally in stats.tallies),
            "output_tokens": None if set(tokens) <= {None} else sum(filter(None, tokens)),
        }
        assert (stats.error, found.items() <= expected.items()) == ("", True), name


def anomalies(events, is_log=False):
    watch = Watch("s", is_log=is_log)
    for row in timeline(LoadedSession("s", None, Meta(), lambda skipped: events), installed()):
        watch.see(row)
    return [(each.kind, each.step, each.last_step) for each in watch.anomalies()]


def calls(script):
    """A letter is a call with that argument, a capital one that failed, and a space a prompt."""
    return [
        Message(role="user")
        if letter == " "
        else ToolCall(name="t", args=letter, outcome="error" if letter.isupper() else "ok")
        for letter in script
    ]


def replies(*tokens):
    return [ModelCall(reply=Reply(usage=Usage(input_tokens=sent, output_tokens=got))) for sent, got in tokens]


@pytest.mark.parametrize(
    ("script", "found"),
    [
        ("abcdefghijklmnopqrst", []),
        ("aabaab", []),
        ("a a a", []),
        ("xaaay", [("loop", 1, 3)]),
        ("aaaaaabbb", [("loop", 0, 5), ("loop", 6, 8)]),
        ("xabababay", [("loop", 1, 7)]),
        ("aabaabaab", [("loop", 0, 8)]),
        ("ABC", [("error-burst", 0, 2)]),
        ("xAbCdEFghij", [("error-burst", 1, 6)]),
        ("AbcDefGhiJ", []),
    ],
)
def test_loops_and_bursts(script, found):
    assert anomalies(calls(script)) == found


def test_agents_side_by_side_are_watched_apart():
    assert anomalies([ToolCall(name="t", args="a", lane=lane) for lane in "123"]) == []


def test_loops_in_model_traffic():
    assert anomalies(list(agent_run(*[("poll", {"id": 1}, "wait")] * 3, "Done."))) == [("loop", 0, 2)]
    assert anomalies(list(agent_run(*[("read", {"page": page}, "ok") for page in range(20)]))) == []
    assert anomalies([chat([user("Hi")], "Hello") for _ in range(3)]) == [("loop", 0, 2)]
    assert anomalies([chat([user("Hi")], status=429) for _ in range(3)]) == [("error-burst", 0, 2)]


def test_token_spikes():
    assert anomalies(replies((100, 10), (9000, 10), (120, 10))) == [("token-spike", 1, 1)]
    assert anomalies(replies((9000, 10), (100, 10), (120, 10))) == [("token-spike", 0, 0)]
    assert anomalies(replies(*[(2000, 10)] * 5, *[(90_000, 10)] * 5)) == [("token-spike", 5, 5)]
    assert anomalies(replies(*[(90_000, 100)] * 5, (90_000, 20_000))) == [("token-spike", 5, 5)]
    assert anomalies(replies(*[(2000 * turn, 100) for turn in range(1, 100)])) == []


def test_time_spikes():
    def timed(*seconds):
        return [ToolCall(name="t", args=index, duration_ms=1000 * each) for index, each in enumerate(seconds)]

    assert anomalies(timed(0.2, 12, 0.3)) == [("time-spike", 1, 1)]
    assert anomalies(timed(0.2, 12, 0.3), is_log=True) == anomalies(timed(40, 50, 60)) == []
    task, inner, other = timed(600, 0.1, 0.1)
    inner.parent = 0
    assert anomalies([task, inner, other]) == []
