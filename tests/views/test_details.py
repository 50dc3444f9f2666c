import json

import pytest

from agentrewind_cli.analysis.steps import choose
from agentrewind_cli.analysis.timeline import timeline
from agentrewind_cli.errors import RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import Entropy, Message, ModelCall, Reply, ToolCall
from support.cli import validate
from support.sessions import chat, exchange, user, write_session


def test_context(arw, refund):
    assert arw.json("context") == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Refund order 7."},
    ]
    messages = arw.json("context", "--site", "answer")
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "tool", "assistant", "tool"]
    assert messages[2]["content"] == ""
    assert '-> lookup {"id":7}' in arw("prompt", "--step", "2").stdout


def test_context_has_anthropics_system_prompt(arw):
    request = {"model": "m", "system": "Be kind.", "messages": [user("Hi")]}
    write_session(arw.store / "a", [exchange("/v1/messages", request, {"content": []}, route="anthropic")])
    assert arw.json("context")[0] == {"role": "system", "content": "Be kind."}


def test_context_without_a_request_is_rebuilt_and_says_so(arw):
    asked, answered = ModelCall(reply=Reply(text="Looking.")), ModelCall(reply=Reply(text="Done."))
    write_session(arw.store / "a", [Message(role="user", text="Hi"), asked, ToolCall(name="ls", result="a"), answered])
    result = arw("context", "--step", "3", "--json")
    assert [message["content"] for message in json.loads(result.stdout)] == ["Hi", "Looking.", "a"]
    assert "kept no request" in result.stderr


def test_tool(arw, refund):
    observed = arw.json("tool")
    assert (observed["name"], observed["result"], observed["error"]) == ("lookup", "gold plan", False)
    failed = arw.json("tool", "--name", "pay")
    assert (failed["step"], failed["error"], "result" in failed) == (
        3,
        {"name": "PayError", "message": "declined"},
        False,
    )
    assert "PayError: declined" in arw("tool", "--step", "3").stdout


def test_entropy_is_json_in_a_pipe(arw, refund, terminal):
    draw = json.loads(arw("entropy", "--source", "uuid").stdout)
    validate(draw, "entropy")
    assert (draw["step"], draw["value"]) == (0, "u-1")
    assert "Value:   u-1" in terminal("entropy")


@pytest.fixture
def pick(tmp_path):
    parallel = chat([user("Hi")], calls=[("1", "ls", {}), ("2", "cat", {})])
    draws = [Entropy(source="uuid", value="mine"), Entropy(source="clock", automatic=True, value=[1])]
    session = write_session(tmp_path / "s", [parallel, ToolCall(name="pay"), ToolCall(name="pay"), *draws])
    return lambda kind, **which: choose(timeline(session, installed()), kind, **which).event


def test_choosing_among_rows_that_share_a_step(pick):
    assert pick("tool_call", step=0, index=1).name == "cat"
    assert pick("tool_call", step=0, name="ls").name == "ls"
    assert pick("entropy", step=3).value == "mine"


@pytest.mark.parametrize(
    ("kind", "which", "words"),
    [
        ("tool_call", {"name": "pay"}, "at steps 1, 2"),
        ("tool_call", {"step": 0}, "0 (ls), 1 (cat)"),
        ("tool_call", {"name": "pa"}, "called ls, cat, pay"),
        ("tool_call", {"name": "pay", "index": 2}, "only 2"),
        ("model_call", {"step": 1}, "at steps 0."),
    ],
)
def test_an_unclear_choice_lists_the_choices(pick, kind, which, words):
    with pytest.raises(RewindError) as caught:
        pick(kind, **which)
    assert words in str(caught.value)
