import json
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from agentrewind.plugin import Checkpoint, Entropy, Failure, Message, ModelCall, Note, Reply, ToolCall
from agentrewind_cli.analysis.summary import summarise
from agentrewind_cli.analysis.timeline import timeline
from agentrewind_cli.installed import installed
from support.agents import record
from support.cli import validate
from support.log_formats import claude, claude_call, claude_result
from support.logs import sessions, write
from support.recorders import KEY, cassette, completion, interaction, of_kind
from support.sessions import agent_run, chat, exchange, user, write_session
from support.upstream import stream

pytestmark = pytest.mark.in_process

FORMATS = ("jsonl", "markdown", "atif", "artrace", "aimock")
TOKEN = "plain0token0with0no0shape"


@pytest.fixture
def refund(cli):
    first, second, third, fourth = agent_run(("look", {"id": 7}, "gold"), ("pay", {"usd": 9}, "no"), "Sorry.", "Bye.")
    failed = ToolCall(name="pay", args={"usd": 9}, error=Failure(message="declined"))
    events = [Entropy(source="uuid", value="u-1"), first, Note(text="routing"), second, failed, third, fourth]
    write_session(cli.store / "refund", [*events, Checkpoint(name="end", state={"n": 1})])
    cli("annotate", "refund", "--step", 3, "Why declined?")
    return "refund"


def export(cli, session, format, *flags):
    return cli("export", session, "--format", format, *flags).stdout


def test_json_lines_are_the_rows_of_inspect_with_their_traffic(cli, refund):
    lines = [json.loads(line) for line in cli("export").stdout.splitlines()]
    for line in lines:
        validate(line, "export-line")
    added = ("request", "response", "callId", "fingerprint")
    shown = [
        [{k: v for k, v in row.items() if k not in added} for row in rows] for rows in (lines, cli.json("inspect"))
    ]
    assert shown[0] == shown[1]
    last = of_kind(lines, "model_call")[-1]
    assert len(last["request"]["json"]["messages"]) == 8
    assert last["response"]["json"]["choices"][0]["message"]["content"] == "Bye."


def test_atif_has_each_prompt_once_and_each_result_with_its_call(cli, refund):
    document = json.loads(export(cli, refund, "atif"))
    steps = document["steps"]
    assert [(step["step_id"], step["source"], step["message"]) for step in steps] == [
        (1, "system", "Be brief."),
        (2, "user", "Refund order 7."),
        (3, "agent", ""),
        (4, "agent", ""),
        (5, "agent", "Sorry."),
        (6, "user", "Go on."),
        (7, "agent", "Bye."),
    ]
    assert steps[2]["tool_calls"] == [{"tool_call_id": "call_0", "function_name": "look", "arguments": {"id": 7}}]
    assert steps[2]["observation"] == {"results": [{"source_call_id": "call_0", "content": "gold"}]}
    assert steps[3]["observation"]["results"][0]["extra"] == {"is_error": True}
    assert document["final_metrics"]["total_prompt_tokens"] == 40
    assert [event["kind"] for event in document["extra"]["events"]] == ["entropy", "note", "checkpoint"]


def test_a_prompt_said_twice_is_there_twice_and_a_retried_one_once(cli):
    retried = exchange("/chat/completions", {"model": "m", "messages": [user("Hi")]}, {}, status=500)
    write_session(cli.store / "run", [retried, chat([user("Hi")], "One."), *agent_run("A.", "B.", "C.")])
    steps = json.loads(export(cli, "run", "atif"))["steps"]
    assert [step["message"] for step in steps if step["source"] == "user"] == ["Hi", "Refund order 7.", *["Go on."] * 2]


def test_a_sub_agent_is_a_nested_trajectory_and_comes_back_as_one(cli):
    inside = {"lane": "helper", "parent": 4}
    events = [Message(role="user", text="Go"), ModelCall(reply=Reply()), ToolCall(name="Task", result="done")]
    events += [Message(role="user", text="Sub", **inside), ModelCall(reply=Reply(text="Found"), **inside)]
    write_session(cli.store / "run", [*events, ToolCall(name="odd", category="bash", command="rm a")])
    cli("export", "run", "--out", "trajectory.json")
    [child] = json.loads(Path("trajectory.json").read_text())["subagent_trajectories"]
    assert [step["message"] for step in child["steps"]] == ["Sub", "Found"]
    rows = cli.json("inspect", "trajectory.json")
    assert [row.get("nested", False) for row in rows] == [False, False, False, True, True, False]
    assert rows[-1]["command"] == "rm a"


@pytest.mark.parametrize("format", ["atif", "artrace"])
def test_a_recording_comes_back_through_the_formats_loader(cli, refund, format):
    assert cli.json("export", refund, "--out", f"out.{format}.json")["format"] == format
    keys = ("kind", "text", "toolCalls", "tokens", "name", "args", "errorMessage")
    original, loaded = (
        [list(map(row.get, keys)) for row in cli.json("inspect", source, "--kind", "model_call,tool_call")]
        for source in (refund, f"out.{format}.json")
    )
    assert loaded == original and len(loaded) == 6


def test_artrace_has_the_providers_request_checkpoints_and_annotations(cli, refund):
    trace = json.loads(export(cli, refund, "artrace"))
    spans = trace["spans"]
    assert trace["indexes"]["byKind"]["llm_call"] == [n for n, span in enumerate(spans) if span["kind"] == "llm_call"]
    assert spans[1]["events"][0]["data"]["messages"][1] == user("Refund order 7.")
    assert [(x["spanId"], x["state"]["variables"]) for x in trace["checkpoints"]] == [(spans[-1]["id"], {"n": 1})]
    [failed] = [span for span in spans if span["status"] == "error"]
    assert failed["events"][-1]["data"]["content"] == "Why declined?"


@pytest.mark.slow
@pytest.mark.parametrize("format", ["atif", "artrace"])
def test_every_public_log_keeps_its_counts_through_a_round_trip(cli, shared, format):
    def counts(session):
        rows = list(timeline(session, installed()))
        summary = summarise(rows)
        commands = [row.event.category for row in rows if isinstance(row.event, ToolCall) and not row.event.by_user]
        return summary.counts.model_calls, sorted(commands), summary.usage.input_tokens, summary.usage.output_tokens

    corpus = Path(shutil.copytree(shared / "logs", "logs"))
    for name in json.loads((corpus / "expected.json").read_text()):
        for session in sessions(corpus / name):
            if any(session.events()):
                cli("export", corpus / name, "--session", session.id, "--format", format, "--out", "out", "--force")
                assert counts(sessions("out")[0]) == counts(session), name


def test_markdown_keeps_recorded_text_as_text(cli):
    hostile = "```\n# Title\n<img src=x> [a](http://a) \x1b[2J \ud800"
    events = [Message(role=hostile, text=hostile), ModelCall(reply=Reply(text=hostile, reasoning="Hm.", model=hostile))]
    write_session(cli.store / "run", [*events, ToolCall(name=hostile, args=[hostile], result=hostile)], title=hostile)
    text = export(cli, "run", "markdown")
    page = MarkdownIt().render(text)
    assert not [mark for mark in ("<img", "<a ", "<Img", "\x1b", "Hm.") if mark in page]
    assert (page.count("<h1>"), page.count("<h2>"), page.count("<pre>")) == (1, 4, 4)
    assert "Hm." in export(cli, "run", "markdown", "--include-thinking")


def test_markdown_tells_the_run_in_order(cli, refund):
    text = export(cli, refund, "markdown")
    parts = ["Be brief.", "Refund order 7.", "Tool `look`", "gold", "declined", "Why declined?", "Go on.", "4 model"]
    assert sorted(parts, key=text.index) == parts


@pytest.mark.parametrize("format", FORMATS)
def test_a_log_is_redacted_even_where_only_a_later_step_shows_what_is_secret(cli, format):
    records = [
        claude("user", f"Use {TOKEN} and {KEY}", "u"),
        claude_call("a", "Bash", {"command": f"echo {TOKEN} X-9"}),
    ]
    log = write(Path("log.jsonl"), [*records, claude_result("a", f"api_key={TOKEN}")])
    tape = cassette(interaction(response=completion(TOKEN)), interaction(sent={"x-api-key": TOKEN}))
    for source in (log, tape):
        text = export(cli, source, format, "--redact", r"X-\d")
        assert "[redacted:" in text
        assert not [secret for secret in (TOKEN, KEY, "X-9") if secret in text]


def test_a_recordings_secrets_stay_plain_placeholders_and_new_ones_get_new_numbers(cli, upstream):
    deltas = (f"{KEY[:15]}", f"{KEY[15:]} and X-9")
    frames = [f"data: {json.dumps({'choices': [{'delta': {'content': x}}]})}\n\n".encode() for x in deltas]
    upstream.answer = lambda request: stream(frames)
    record(cli, "chat('Hi', stream=True).read()")
    [line] = map(json.loads, export(cli, "run", "jsonl", "--redact", r"X-\d").splitlines())
    assert line["text"] == "[redacted:1] and [redacted:2]"
    assert '"[redacted:1]"' in line["response"]["text"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--out", "taken.md"], "--force"),
        (["--out", "out.json"], "Add --format"),
        (["--out", "tape.yaml", "--format", "atif", "--force"], "would change the session"),
        (["--json"], "Add --out"),
        (["--out", "taken.md", "--force", "--format", "aimock"], "no model's answer"),
        (["--out", "taken.md", "--force", "--format", "atif"], "ATIF needs one"),
    ],
)
def test_a_refused_export_changes_no_file(cli, arguments, said):
    paths = [cassette(interaction(url="https://example.test/search")), write(Path("taken.md"), "mine")]
    before = [path.read_bytes() for path in paths]
    assert said in cli("export", "tape.yaml", *arguments, status=2).stderr
    assert [path.read_bytes() for path in sorted(Path().iterdir(), reverse=True)] == before
