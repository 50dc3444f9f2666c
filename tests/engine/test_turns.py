"""What the requests of Claude Code and Codex say about their user's keys."""

import json

import pytest

from agentrewind.plugin import Body, ModelCall, Reply, Request, ToolRequest
from agentrewind_cli.engine.turns import turns_of
from agentrewind_cli.installed import installed

ANSWER = {"role": "assistant", "content": "Yes"}
TOOL = Reply(tool_calls=[ToolRequest(name="Bash")])


def user(*blocks):
    return {"role": "user", "content": [{"text": each} if isinstance(each, str) else each for each in blocks]}


def claude(messages, header="cc_entrypoint=cli;", session="one", tools=2):
    system = [{"text": f"x-anthropic-billing-header: cc_version=1; {header}"}]
    metadata = {"user_id": json.dumps({"session_id": session})}
    return {"system": system, "messages": messages, "tools": [{}] * tools, "metadata": metadata}


def codex(items, **turn):
    turn = {"thread_id": "one", "thread_source": "user", "turn_trigger": "user", "agent_name": "/root"} | turn
    return {"input": items, "client_metadata": {"x-codex-turn-metadata": json.dumps(turn, separators=(",", ":"))}}


def turns(name, *bodies, first=None):
    requests = (Request(method="POST", path="/", body=Body.of_json(body)) for body in bodies)
    calls = [ModelCall(request=request, began=at, step=at) for at, request in enumerate(requests)]
    for field, value in (first or {}).items():
        setattr(calls[0], field, value)
    return turns_of(calls, installed().presets[name], installed())


def test_only_the_users_own_prompts_are_typed():
    one = [user("<system-reminder>Its own</system-reminder>", "One")]
    sub_agent = claude([user("A task")], "cc_entrypoint=cli; cc_is_subagent=true;")
    title, two = claude([user("A title")], tools=0), claude([*one, ANSWER, user("Two")])

    found = turns("claude-code", claude(one), claude(one), title, sub_agent, two)

    assert [(move.call.step, move.prompt) for move in found.moves] == [(0, "One"), (1, ""), (4, "Two")]
    assert found.obstacle == ""
    items = [user("<environment_context>"), user("One")]
    found = turns("codex", codex(items), codex([user("A title")], thread_source="thread_title"))
    assert [move.prompt for move in found.moves] == ["One"]


def test_a_run_without_a_screen_has_no_turns():
    assert turns("claude-code", claude([user("One")], "cc_entrypoint=sdk-cli;")) is None
    assert turns("codex", codex([user("One")], turn_trigger="exec")) is None


def test_a_resumed_conversation_is_noted_or_refused():
    history = [user("Earlier"), ANSWER, user("Now")]

    assert turns("claude-code", claude(history)).has_history
    assert "resumed" in turns("codex", codex(history, history_initialization="resumed")).obstacle


def test_claude_code_gets_typed_text_in_pieces_and_a_long_paste_whole():
    prompt = 'a\nb \n\n<pasted_content id="709e">\n1\n2\n</pasted_content id="709e">\n\n c'

    assert installed().presets["claude-code"].pastes(prompt) == ["a\n", "b ", "1\n2\n", "\n", " c"]


def then(make, *later, **options):
    return make([user("One")]), make([user("One"), ANSWER, *later], **options)


REFUSAL = {"type": "tool_result", "content": "The user doesn't want to proceed with this tool use."}


@pytest.mark.parametrize(
    ("bodies", "first", "obstacle"),
    [
        (then(claude, user("<command-name>/model</command-name>", "Two")), None, "used a slash command"),
        (then(claude, user("<bash-input>ls</bash-input>")), None, "ran a shell command"),
        (then(claude, user({"type": "image"}, "Two")), None, "attached an image"),
        (then(claude, user("Two"), session="two"), None, "began another conversation"),
        (then(claude, user("Two")), {"end": "client-closed"}, "interrupted the agent"),
        (then(claude, user("Two")), {"reply": TOOL}, "while the agent was working"),
        (then(claude, user("\x1b[201~Two")), None, "take for a command"),
        (then(claude, user(REFUSAL), header="cc_entrypoint=cli; cc_is_subagent=true;"), None, "refused a tool"),
        (then(claude)[:1], {"reply": TOOL}, "in the middle of its turn"),
        (then(codex, {"output": "exec command rejected by user"}), None, "refused a tool"),
        (then(codex, user("<user_shell_command>")), None, "ran a shell command"),
        (then(codex, user("Two"), request_kind="compaction"), None, "compacted"),
        (then(codex, user("Two"), user("Three")), None, "while the agent was working"),
    ],
)
def test_the_turns_end_before_what_cannot_be_repeated(bodies, first, obstacle):
    found = turns("codex" if "input" in bodies[0] else "claude-code", *bodies, first=first)

    assert [move.prompt for move in found.moves] == ["One"] and obstacle in found.obstacle
