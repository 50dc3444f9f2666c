import json
import shutil

import pytest

from agentrewind.plugin import Body, Reply, Request, Scorer, ToolRequest, Usage, hookimpl
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.explore.fork.report import no_spend
from agentrewind_cli.explore.scorers import goals, programs
from agentrewind_cli.explore.scorers.evidence import Evidence, ScoringFailed
from agentrewind_cli.explore.scorers.scoring import _plain_path
from agentrewind_cli.installed import installed
from support.agents import record, stored_bytes
from support.cli import validate
from support.forks import CONVERSATION, echo, write_json
from support.upstream import prompt_of

pytestmark = pytest.mark.in_process

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")


def run(*outputs, calls=()):
    text = "\n".join(outputs)
    return Evidence(outputs=[*outputs], text=text, tool_calls=[*calls], trace=[], result="", tokens_spent=no_spend())


@pytest.mark.parametrize(
    ("condition", "outputs", "is_met"),
    [
        ("decision=escalate", ["thinking", '{"decision": "escalate"}'], True),
        ("$.a.b=2", ['Sure {ok}:\n```json\n{"a": {"b": 2}}\n```'], True),
        ("items.1.id=x", ['{"items": [{"id": "w"}, {"id": "x"}]}'], True),
        ("ok=true", ['{"ok": 1}'], False),
        ("ok=1", ['{"ok": "1"}'], False),
        ("b=2", ['{"a": {"b": 2}}'], False),
        ("b=2", ['{"a": {"b": 2}, "cut'], False),
        ("b=2", ["[" * 100_000], False),
    ],
)
def test_a_json_goal_reads_each_answer_apart(condition, outputs, is_met):
    assert goals.json_value(condition).is_met(run(*outputs)) == is_met


def test_tool_goals_and_json_goals_see_each_calls_arguments():
    made = run(calls=[{"name": "pay", "args": {"usd": 9, "to": "a"}}, {"name": "mail", "args": {"to": "b"}}])
    wanted = ["pay", 'pay={"usd": 9}', 'pay={"to": "b"}', "pa"]

    assert [goals.tool(call).is_met(made) for call in wanted] == [True, True, False, False]
    assert goals.json_value("to=b").is_met(made)


def test_a_regex_goal_keeps_no_state_and_may_anchor_to_any_answer():
    goal = goals.regex("^yes$", "gi")
    assert [goal.is_met(run("no", answer)) for answer in ("YES", "YES", "yes?")] == [True, True, False]


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("s.py", "def score(r):\n    print('noise')\n    return {'score': len(r['text']), 'reason': 'long'}"),
        ("s.py:other", "async def other(r):\n    return len(r['text'])"),
        ("s.py", "import json, sys\ndef score(text): return len(text)\nprint(score(json.load(sys.stdin)['text']))"),
        pytest.param("s.mjs", "export default async (r) => ({score: r.text.length})", marks=needs_node),
        pytest.param("s.mjs", "export function score(r) { console.log('x'); return r.text.length }", marks=needs_node),
    ],
)
def test_modules_and_programs_score(cli, name, source):
    (cli.folder / name.partition(":")[0]).write_text(source)
    assert programs.scorer_for(name, 60)(run("four")).value == 4


@pytest.mark.parametrize(
    ("command", "words"),
    [("echo NaN", "not a finite"), ("echo good", "not a finite"), ("sh -c 'echo bad >&2; exit 4'", "4: bad")],
)
def test_a_program_that_gives_no_score_says_why(command, words):
    with pytest.raises(ScoringFailed, match=words):
        programs.scorer_for(command, 60)(run())


def test_a_plugin_scores_by_name(monkeypatch):
    class Brevity(Scorer):
        name = "brevity"

        def score(self, rollout):
            return {"score": 1 / len(rollout["text"]), "metadata": [1]}

    class Plugin:
        @hookimpl
        def agentrewind_scorers(self):
            return [Brevity()]

    (registry := Registry()).add("mine", Plugin())
    monkeypatch.setattr(programs, "installed", lambda: registry)

    score = programs.scorer_for("brevity", 60)(run("four"))
    assert (score.value, score.metadata) == (0.25, [1])


@pytest.fixture
def search(cli, upstream):
    upstream.answer = echo
    record(cli, CONVERSATION.replace("turn {turn}", "turn {turn} {os.environ['OPENAI_API_KEY']}"))
    upstream.requests.clear()
    candidates = "--candidate", "a::calm", "--candidate", "b::bold"
    return lambda *flags, **options: cli.json("search", "run", "--step", 2, *candidates, *flags, **options)


def test_goals_gate_a_scorer_which_gets_the_documented_input(cli, search):
    report = search("--goal-contains", "bold", "--scorer", "sh -c 'cat >> seen; echo 0.5'")
    validate(seen := json.loads((cli.folder / "seen").read_text()), "scorer-input")

    assert [node["score"] for node in report["nodes"]] == [0, 0.5]
    assert (seen["action"]["id"], seen["outputs"]) == ("b", [seen["result"].split()[-1]])
    assert [step["provenance"] for step in seen["trace"]] == ["recorded", "recorded", "live"]
    search("--scorer", "echo 0.5", "--pass-score", 0.6, "--no-run", status=1)


def test_the_judge_sees_no_secret_is_cached_and_is_counted_apart(cli, upstream, search):
    judged = []

    def answer(request):
        if (prompt := prompt_of(request)).model != "judge":
            return echo(request)
        judged.append(request)
        verdict = {"score": 5 if "bold" in prompt.messages[1].content else 2, "reason": "because"}
        return Reply(tool_calls=[ToolRequest(name="verdict", args=verdict)], usage=Usage(input_tokens=100))

    upstream.answer = answer
    rubric = write_json(cli.folder / "r.json", {"goal": "Be brave.", "scoreRange": {"min": 1, "max": 5, "pass": 4}})
    flags = "--judge", rubric, "--judge-model", "judge", "--judge-provider", "anthropic"
    first, second = search(*flags), search(*flags)

    for report in (first, second):
        assert [(node["score"], node["reachedGoal"]) for node in report["nodes"]] == [(0.25, False), (1, True)]
    assert [report["judgeUsage"]["inputTokens"] for report in (first, second)] == [200, 0]
    assert (first["tokensSpent"]["inputTokens"], first["best"]["reason"], len(judged)) == (20, "because", 2)
    assert judged[0].body.json()["tool_choice"] == {"type": "tool", "name": "verdict"}
    assert "Be brave." in judged[0].body.text and "turn 2" in judged[0].body.text
    assert cli.env["OPENAI_API_KEY"].encode() not in judged[0].body.data + stored_bytes(cli.store)


@pytest.mark.parametrize(
    ("recorded", "asked"),
    [
        ("/openai/v1/chat/completions", None),
        (
            "/openai/deployments/m/chat/completions?api-version=1",
            "/openai/deployments/j/chat/completions?api-version=1",
        ),
        ("/proxy/v1/messages", None),
        ("/v1/projects/p/models/m:streamGenerateContent?alt=sse", "/v1/projects/p/models/j:generateContent"),
        ("/model/m/converse-stream", "/model/j/converse"),
    ],
)
def test_the_judge_keeps_the_recorded_prefix_and_does_not_stream(recorded, asked):
    body = Body.of_json({"model": "m", "messages": [], "contents": [], "max_tokens": 1, "stream": True})
    request = Request(method="POST", route="host", path=recorded, body=body)

    assert _plain_path(request, installed().codec_for(request), "j") == (asked or recorded)


def test_a_judge_may_answer_in_text_but_not_out_of_range(upstream, search):
    def answer(request):
        prompt = prompt_of(request)
        verdict = '```json\n{"score": 0.8}\n```' if "bold" in prompt.messages[1].content else '{"score": 7}'
        return verdict if prompt.tools else echo(request)

    upstream.answer = answer
    report = search("--judge", "Be brave.", "--no-run")

    assert [node["score"] for node in report["nodes"]] == [None, 0.8]
    assert "outside 0 to 1" in report["nodes"][0]["error"]
    assert report["judgeUsage"]["inputTokens"] == 20
