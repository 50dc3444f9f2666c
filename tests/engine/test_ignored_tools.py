"""Results of ignored tools, in every built-in format and in plain messages."""

import pytest

from agentrewind_cli.engine.fork import Fork, ForkPoint
from agentrewind_cli.engine.fork_changes import ForkChange
from agentrewind_cli.engine.interfaces import Noise
from agentrewind_cli.engine.matching.matcher import Matcher
from agentrewind_cli.engine.matching.tool_outputs import Output, ToolOutputs
from agentrewind_cli.engine.policies import Strict
from agentrewind_cli.engine.reading import read_reply
from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import ModelCall, Prompt, PromptMessage, Reply, ToolRequest
from agentrewind_cli.session.meta import Meta
from agentrewind_plugins import bedrock, codecs
from support.engine import as_event, decisions, recording

REGISTRY = Registry()
REGISTRY.add("codecs", codecs)
REGISTRY.add("bedrock", bedrock)
CODECS = REGISTRY.named("codec")
BASH = Noise(tools=("bash",))


def call(codec, *messages, reply=None):
    request = codec.write_request(Prompt(model="m", messages=[PromptMessage(role="user", content="work"), *messages]))
    return ModelCall(
        request=request, response=codec.write_reply(request, reply or Reply(text="done")), codec=codec.name
    )


def round_of(order=1, **results):
    asked = PromptMessage(role="assistant", tool_calls=[ToolRequest(name=name, id=name, args={}) for name in results])
    answers = [PromptMessage(role="tool", tool_call_id=name, name=name, content=text) for name, text in results.items()]
    return [asked, *answers[::order]]


def matcher(noise, *recorded):
    return Matcher(recording(*recorded), Meta(), REGISTRY, noise=noise, vault={})


@pytest.mark.parametrize("name", CODECS)
@pytest.mark.parametrize(
    ("live", "decision", "differed"),
    [
        (round_of(bash="took 1 s", lookup="42"), 0, 0),
        (round_of(bash="took 2 s", lookup="42"), 0, 1),
        (round_of(-1, bash="took 2 s", lookup="42"), 0, 1),
        (round_of(bash="took 2 s", lookup="43"), "mismatch at 0", 0),
        (round_of(bash="exit code 1", lookup="42"), "effect at 0", 0),
    ],
)
def test_only_the_output_of_the_ignored_tool_may_change(name, live, decision, differed):
    policy = Strict(matcher(BASH, call(CODECS[name], *round_of(bash="took 1 s", lookup="42"))), Rules())

    assert decisions(policy, [call(CODECS[name], *live)]) == [decision]
    assert len(policy.matcher.outputs.differing) == differed


@pytest.mark.parametrize("name", CODECS)
def test_every_live_request_of_a_fork_has_the_recorded_result(name):
    codec, later = CODECS[name], round_of(bash="took 3 s")
    found = matcher(BASH, recorded := call(codec, *round_of(bash="took 1 s")))
    policy = Fork(found, Rules(), ForkPoint(found.events[0]), [ForkChange(step=0)])
    first, second = (as_event(call(codec, *round_of(bash="took 2 s"), *more)) for more in ([], later))

    policy.decide(first), policy.decide(second)

    assert first.request.body.json() == recorded.request.body.json()
    assert second.request.body.json() == call(codec, *round_of(bash="took 1 s"), *later).request.body.json()


@pytest.mark.parametrize("name", CODECS)
def test_a_masked_value_that_the_model_quotes_in_other_words(name):
    codec = CODECS[name]

    def day(pid, quoted):
        started = round_of(bash=f"(PID: {pid})")
        stop = ToolRequest(name="bash", id="stop", args={"pid": quoted, "command": f"kill {quoted}"})
        answer = PromptMessage(role="tool", tool_call_id="stop", name="bash", content="")
        history = [*started, PromptMessage(role="assistant", tool_calls=[stop]), answer]
        return call(codec, *started, reply=Reply(tool_calls=[stop])), call(codec, *history)

    policy = Strict(matcher(BASH + Noise(masks=(r"PID: (?P<value>\d+)",)), *day(13349, 13349)), Rules())
    first, second = day(57, 57)

    assert read_reply(policy.decide(first).event, REGISTRY).tool_calls[0].args == {"pid": 57, "command": "kill 57"}
    assert decisions(policy, [day(57, 58)[1], second]) == ["mismatch at 1", 1]


def test_the_error_flag_of_a_format_is_an_outcome():
    codec, failed = CODECS["anthropic"], round_of(bash="fine")
    failed[1].is_error = True
    policy = Strict(matcher(BASH, call(codec, *round_of(bash="fine"))), Rules())

    assert decisions(policy, [call(codec, *failed)]) == ["effect at 0"]


def test_a_result_whose_call_only_the_provider_remembers():
    codec = CODECS["openai-responses"]

    def result(text):
        event = call(codec)
        output = {"type": "function_call_output", "call_id": "c", "output": text}
        event.request.body = Body.of_json({"model": "m", "previous_response_id": "r", "input": [output]})
        return event

    first = call(codec, reply=Reply(tool_calls=[ToolRequest(name="bash", id="c", args={})]))

    assert decisions(Strict(matcher(BASH, first, result("1")), Rules()), [first, result("2")]) == [0, 1]


@pytest.mark.parametrize(
    ("text", "decision"),
    [
        ("<o>status 0, 2 s</o> Go on.", 0),
        ("<o>status 1, 1 s</o> Go on.", "effect at 0"),
        ("<o></o> Stop.", "mismatch at 0"),
    ],
)
def test_a_result_in_a_plain_message(text, decision):
    codec, noise = CODECS["openai-chat"], Noise(outputs=(r"<o>(?P<value>.*?)</o>",), failures=("status [1-9]",))
    recorded = call(codec, PromptMessage(role="user", content="<o>status 0, 1 s</o> Go on."))

    assert decisions(
        Strict(matcher(noise, recorded), Rules()), [call(codec, PromptMessage(role="user", content=text))]
    ) == [decision]


def test_a_rule_for_plain_messages_needs_its_group():
    with pytest.raises(RewindError, match="value"):
        matcher(Noise(outputs=("<o>.*</o>",)))


FAILED = [
    *("Process exited with code 2", "out\nExit Code: 1", '{"exit_code": 127}', "{'returncode': -9}", "[exit 1]"),
    *("<returncode>1</returncode>", "Error: no such file", '{"error": "denied"}', "KeyError: 'a'", '{"ok": false}'),
    *("x\nTraceback (most recent call last):", "exit status 3", "done rc=2", '{"exit": 1}'),
]
SUCCEEDED = ["exit code 0", '{"returncode": 0}', '{"error": null}', "0 errors", "a.py:3: raise Error", "errors.py", ""]


def test_the_usual_words_for_a_failure():
    outputs = ToolOutputs(BASH, REGISTRY)

    assert [text for text in FAILED + SUCCEEDED if outputs.failures_in(Output(b"", text))] == FAILED
