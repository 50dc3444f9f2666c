import json
from urllib.parse import urlsplit

import pytest
from msgspec.structs import replace

from agentrewind_cli.analysis.doctor.problems import problems_of
from agentrewind_cli.analysis.entries import entries
from agentrewind_cli.analysis.steps import RowFilter
from agentrewind_cli.analysis.timeline import timeline
from agentrewind_cli.engine.redaction import Redactor, Rules
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import Entropy, HttpCall, Message, Response, ToolCall
from support.codecs import body_of, post
from support.sessions import agent_run, chat, user, write_session

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m[bold red]x[/]\u202e\ud800\ttab\nline"


def test_rows(cli, refund):
    rows = cli.json("inspect", "refund")
    assert [(row["step"], row["kind"]) for row in rows] == [
        (0, "entropy"),
        (1, "model_call"),
        (1, "tool_call"),
        (1, "note"),
        (2, "model_call"),
        (3, "tool_call"),
        (4, "model_call"),
        (5, "checkpoint"),
    ]
    call, observed, wrapped = rows[1], rows[2], rows[5]
    assert call["usage"] == {"inputTokens": 10, "outputTokens": 5, "costUsd": 0.000075}
    assert (call["text"], call["toolCalls"], call["input"]) == ("", ["lookup"], "Refund order 7.")
    assert (call["time"], call["durationMs"], len(call["fingerprint"])) == ("2026-01-01T00:00:00.000Z", 1500, 12)
    assert (observed["observed"], observed["result"], observed["category"]) == (True, "gold plan", "other")
    assert (wrapped["error"], wrapped["errorMessage"], "observed" in wrapped) == (True, "declined", False)


@pytest.mark.parametrize(
    ("tests", "steps"),
    [
        ({"kinds": ["entropy", "checkpoint"]}, [0, 5]),
        ({"site": "ans"}, [4]),
        ({"errors": True}, [3]),
        ({"first": 2, "last": 3}, [2, 3]),
        ({"categories": ["other"]}, [1, 3]),
        ({"categories": ["message"]}, [4]),
    ],
)
def test_filters(refund, tests, steps):
    assert [row.event.step for row in RowFilter(**tests).apply(timeline(refund, installed()))] == steps


def test_a_pipe_gets_tsv(cli, refund):
    header, *lines = cli("timeline", "--kind", "model_call,note", "--full-fingerprint").stdout.splitlines()
    assert header.startswith("step\tkind\tlane\tsite\tfingerprint\tdetail\ttokens\tflags\t")
    row = dict(zip(header.split("\t"), lines[0].split("\t"), strict=True))
    assert (len(lines), len(row["fingerprint"])) == (4, 64)
    assert (row["detail"], row["tokens"], row["duration"]) == ("model=gpt-4o", "in=10 out=5", "1.5s")
    assert cli("inspect", "--no-header").stdout.startswith("0\tentropy")


def test_bad_filters_and_empty_results_are_explained(cli, refund):
    assert "'tool_call'" in cli("inspect", "--kind", "tool", status=2).stderr
    result = cli("inspect", "--from", "9", "--json")
    assert (json.loads(result.stdout), "No step" in result.stderr) == ([], True)


def test_runs_of_automatic_draws_are_folded(cli):
    draws = [Entropy(source=source, automatic=True, value=[1, 2]) for source in ("clock", "random") * 50]
    write_session(cli.store / "dice", [*draws, chat([user("Hi")], "Hello"), Entropy(source="uuid", value="u")])
    rows = cli.json("inspect")
    assert [(row.get("source"), row.get("draws")) for row in rows] == [
        ("clock,random", 200),
        (None, None),
        ("uuid", None),
    ]
    assert len(cli.json("inspect", "--kind", "entropy")) == 101


def test_destructive_steps_and_their_undo(cli):
    commands = ["ls", "cd src && rm -rf old", "echo 'rm -rf x'", "git reset --hard"]
    calls = [ToolCall(name="Bash", args={"command": command}) for command in commands]
    write_session(cli.store / "run", [*calls, ToolCall(name="Bash", args={"command": "rm a"}, outcome="refused")])
    rows = cli.json("inspect", "--destructive", "--show-rollback")
    assert [(row["step"], row["destructive"]) for row in rows] == [(1, ["rm"]), (3, ["git reset --hard"])]
    assert "src/old" in rows[0]["rollback"]
    assert all("rollback" not in row for row in cli.json("inspect"))


def test_recorded_text_never_controls_the_terminal(cli, terminal):
    tool = ToolCall(name=HOSTILE, site=HOSTILE, args={"a": HOSTILE}, result=HOSTILE)
    write_session(cli.store / "run", [Message(role="user", text=HOSTILE), tool, chat([user(HOSTILE)], HOSTILE)])
    for command in ("inspect", "tool", "context"):
        shown = terminal(command, columns=300)
        assert "[bold red]x[/]" in shown
        assert not set(shown) & set("\x1b\x07\x9b\u202e"), command
    assert {line.count("\t") for line in cli("inspect").stdout.splitlines()} == {13}
    raw = cli("tool", "--json").stdout
    assert (json.loads(raw)["result"], set(raw) & set("\x1b\x9b\u202e")) == (HOSTILE, set())


def test_a_terminal_gets_one_line_a_row(refund, terminal):
    lines = terminal("inspect", columns=80).splitlines()
    assert (len(lines), max(map(len, lines)) <= 80) == (12, True)
    assert "id=7 → gold plan" in lines[5]
    assert lines[-1] == "8 rows, 1 error, 45 tokens, $0.0002, gpt-4o"
    assert "\x1b[3" in terminal("inspect", raw=True)
    assert "\x1b[3" not in terminal("inspect", raw=True, env={"NO_COLOR": "1"})


def test_a_closed_pipe_is_quiet(cli):
    write_session(cli.store / "long", [Message(role="user", text="x" * 200) for _ in range(2000)])
    child = cli.start("inspect")
    child.stdout.readline()
    child.stdout.close()
    assert (child.stderr.read(), child.wait()) == ("", 141)


def test_real_traffic_reads_as_expected_and_is_healthy(shared, tmp_path):
    checked = 0
    for number, path in enumerate(sorted(shared.glob("wire/*/*.json"))):
        exchanges, redactor, events = json.loads(path.read_bytes())["exchanges"], Redactor(Rules()), []
        for exchange in exchanges:
            sent, got, url = exchange["request"], exchange["response"], urlsplit(exchange["request"]["url"])
            request = post(f"{url.path}?{url.query}", sent.get("body") or "", "any", sent["method"])
            response = Response(status=got["status"], headers=got["headers"], body=body_of(got["body"]))
            events.append(redactor.event(HttpCall(request=request, response=response), installed().codec_for(request)))
        session = write_session(tmp_path / str(number), events)
        assert problems_of(session, Rules(), installed()) == [], path
        rows = [entry for entry in entries(timeline(session, installed())) if not entry.observed]
        for row, exchange in zip(rows, exchanges, strict=True):
            if expect := exchange.get("expect"):
                found = [row.text, row.tool_calls, row.usage.input_tokens, row.usage.output_tokens]
                assert found == [expect[key] for key in ("text", "tool_calls", "input_tokens", "output_tokens")], path
                checked += 1
    assert checked > 150


def test_a_narrow_terminal_keeps_time_cost_and_both_sides_of_a_call(claude, terminal):
    command = "rm /proj/shop/src/app.py /old/proj/shop/x # " + "long " * 30
    claude("s1", "Tidy up", (command, "gone " * 40))
    lines = terminal("inspect", "s1", "--show-rollback", "--include-thinking", columns=80).splitlines()
    model, thought, call, whole = lines[4:8]
    assert model.split()[1].endswith(":00") and model.endswith("$0.0004")
    assert thought.strip() == "Let me ponder."
    assert "[destructive] rm src/app.py" in call and "→ gone" in call
    assert whole.strip().startswith("$ rm /proj/shop/src/app.py /old/proj/shop/x")
    assert max(map(len, lines[:8])) <= 80


def test_turns_of_a_log_and_of_a_recording(arw, claude):
    claude("s1", "One", ("ls", "a"), "Two", ("pwd", "/"), "Three")
    assert [row["step"] for row in arw.json("inspect", "s1", "--turn", 2)] == [3, 4, 5]
    first, second, third = agent_run(("lookup", {}, "found"), "Done.", "Bye.")
    write_session(arw.store / "run", [first, replace(first), second, third])
    assert [row["turn"] for row in arw.json("inspect", "run", "--kind", "model_call")] == [1, 1, 1, 2]
    assert [row["text"] for row in arw.json("inspect", "run", "--turn", 2)] == ["Bye."]


def test_thinking_shows_only_when_asked_for(arw, claude):
    claude("s1", "One", ("ls", "a"))
    assert "ponder" not in arw("inspect", "s1", "--json").stdout + arw("inspect", "s1").stdout
    rows = arw.json("inspect", "s1", "--filter", "message", "--include-thinking")
    assert [row.get("reasoning") for row in rows] == [None, "Let me ponder."]


def test_nothing_is_read_past_the_last_step_wanted(refund):
    rows = timeline(refund, installed())
    assert len(list(RowFilter(last=0).apply(rows))) == 1
    assert len(list(rows)) == 6
