"""`--append-system`, `--replace` and `--say` with an older plugin's codec, and with real coding agents."""

import json

import pytest

from agentrewind.plugin import Reply, ToolRequest
from support.agents import events, record
from support.coding_agents import AGENTS, KEY
from support.upstream import prompt_of

OLDER_CODEC = """
from agentrewind.plugin import Overrides, hookimpl
from agentrewind_plugins.codecs.chat import ChatCodec

class Older(ChatCodec):
    def override(self, request, overrides):
        return super().override(request, Overrides(system=overrides.system, model=overrides.model))

@hookimpl
def agentrewind_codecs():
    return [Older()]
"""
TASK, SUB_TASK = "Read the purple note", "Count the files"
SAID, APPENDED = "Answer in French.", "Always be kind."


def test_a_codec_that_ignores_an_edit_gets_no_fork(cli, upstream, install):
    record(cli, "ask('Hi')")
    install(acme_plugin=OLDER_CODEC)

    for flags in ("--say", "x"), ("--append-system", "x"), ("--replace", "Hi", "x"):
        assert f"cannot apply {flags[0]}" in cli("fork", "run", *flags, status=2).stderr
    assert len(upstream.requests) == 1


def is_main(prompt):
    return prompt.tools and any("Read the" in each.content and " note" in each.content for each in prompt.messages[1:])


def scripted(agent):
    def answer(request):
        prompt = prompt_of(request)
        if not prompt.tools:
            return "A title"
        calls = [agent.shell("echo one"), *agent.hand_back]
        if is_main(prompt):
            calls = [agent.shell("echo two"), agent.shell("echo three"), *agent.delegate(SUB_TASK), agent.shell("true")]
        if (done := sum(bool(message.tool_calls) for message in prompt.messages)) >= len(calls):
            return "Finished."
        call = ToolRequest(id=f"call_{len(calls)}_{done}", name=calls[done][0], args=calls[done][1])
        return agent.answer(request, Reply(tool_calls=[call]))

    return answer


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("turn", [0, 1])
@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_real_agent_gets_all_three(cli, network, upstream, home, name, turn):
    agent = AGENTS[name]
    upstream.answer = scripted(agent)
    cli.env[agent.key_variable] = KEY
    cli("record", "--id", "run", "--", *agent.command(TASK))
    calls = [each for each in events(cli) if each.kind == "model_call" and is_main(prompt_of(each.request))]
    upstream.requests.clear()

    edits = "--append-system", APPENDED, "--replace", "purple note", "green note", "--say", SAID
    cli("fork", "run", "--id", "child", "--step", calls[turn].step, *edits)

    prompts = list(map(prompt_of, upstream.requests))
    main = list(filter(is_main, prompts))
    assert len(main) == len(calls) - turn and len(prompts) > len(main)
    for prompt in prompts:
        places = [number for number, message in enumerate(prompt.messages) if SAID in message.content]
        answers = [sum(bool(each.tool_calls) for each in prompt.messages[:place]) for place in places]
        assert answers == ([turn] if prompt in main else [])
        assert all(prompt.messages[place].role == "user" for place in places)
        assert prompt.messages[0].content.endswith(APPENDED)
    old, new = prompt_of(calls[turn].request), main[0]
    assert len(new.messages[0].content) > len(old.messages[0].content) > 100 and new.tools == old.tools
    assert not any("purple note" in message.content for prompt in prompts for message in prompt.messages)
    assert any("green note" in message.content for message in new.messages)
    sent = len(upstream.requests)
    assert json.loads(cli("replay", "child", "--json").stdout)["served"] >= sent == len(upstream.requests)
