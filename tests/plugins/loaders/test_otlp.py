import json

import pytest

from support.log_formats import export, span
from support.logs import Log, write

CHAT = {"~operation.name": "chat"}
AGENT = {"~operation.name": "invoke_agent"}
TOOL = {"~operation.name": "execute_tool", "~tool.name": "bash"}
ARGS = {"command": "rm a"}


def log_of(tmp_path, *spans):
    return Log(write(tmp_path / "trace.json", export(*spans)))


def used(tokens):
    return {"~usage.output_tokens": tokens}


def message(role, **part):
    return {"role": role, "parts": [part]}


def test_only_the_innermost_usage_counts_and_outer_spans_add_what_it_lacks(tmp_path):
    log = log_of(
        tmp_path,
        span("sdk", used(3), 2, "http"),
        span("http", {}, 1, "chat"),
        span("chat", CHAT | used(3) | {"~request.model": "m"}, 1, "agent"),
        span("second", CHAT | used(4), 5, "agent"),
        span("bare", CHAT, 6, "second"),
        span("agent", AGENT | used(7)),
        span("lone agent", AGENT | used(5), 9),
    )
    assert [(reply.model, reply.usage.output_tokens) for reply in log.replies] == [("m", 3), ("", 4), ("", 5)]


def test_a_call_is_joined_by_id_from_the_answer_its_span_and_the_next_request(tmp_path):
    prompt = message("user", type="text", content="Tidy up")
    asked = message("assistant", type="tool_call", id="c", name="bash", arguments=ARGS)
    answer = message("tool", type="tool_call_response", id="c", response="gone")
    log = log_of(
        tmp_path,
        span("second", CHAT | {"~input.messages": [prompt, asked, answer]}, 20),
        *[span("tool", TOOL | {"~tool.call.id": "c"}, 10)] * 2,
        span("wrapper", TOOL | {"~tool.call.id": "c"}, 11),
        span("first", CHAT | {"~input.messages": [prompt], "~output.messages": [asked]}),
    )
    assert [event.kind for event in log.events] == ["message", "model_call", "tool_call", "model_call"]
    assert (log.calls[0].command, log.calls[0].result, log.calls[0].duration_ms) == ("rm a", "gone", 5)
    assert [sent.role for sent in log.events[3].prompt.messages] == ["user", "assistant", "tool"]


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "~usage.completion_tokens": 7,
            "~prompt.0.role": "user",
            "~prompt.0.content": "Hi",
            "~completion.0.tool_calls.0.name": "bash",
            "~completion.0.tool_calls.0.arguments": ARGS,
        },
        {
            "openinference.span.kind": "LLM",
            "llm.token_count.completion": 7,
            "llm.input_messages.0.message.content": "Hi",
            "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "bash",
            "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": ARGS,
        },
        {
            "~usage.output_tokens": 7,
            "gcp.vertex.agent.llm_request": {"contents": [message("user", text="Hi")]},
            "gcp.vertex.agent.llm_response": {
                "content": message("model", function_call={"name": "bash", "args": ARGS})
            },
        },
    ],
)
def test_older_and_other_conventions(tmp_path, attributes):
    log = log_of(tmp_path, span("m", attributes))
    [reply] = log.replies
    assert (log.prompts, reply.usage.output_tokens) == (["Hi"], 7)
    assert [(call.name, call.args) for call in reply.tool_calls] == [("bash", ARGS)]


def test_sessions_span_traces_and_a_span_inherits_its_session(tmp_path):
    named = {"~conversation.id": "talk"}
    spans = [span("a", AGENT | named), span("b", TOOL, 1, "a"), span("c", TOOL | named, 2, trace="t2")]
    log = log_of(tmp_path, *spans, span("d", TOOL | {"session.id": "s"}, 3, trace="t3"), span("e", TOOL, 4, trace="t4"))
    assert [(session.id, len(list(session.events()))) for session in log.sessions] == [("talk", 2), ("s", 1), ("t4", 1)]


def test_failures_subagents_and_parents_in_a_loop(tmp_path):
    log = log_of(
        tmp_path,
        span("task", TOOL, status={"code": "STATUS_CODE_ERROR", "message": "no"}),
        span("inner", TOOL | {"error.type": "Timeout"}, 1, "task"),
        span("x", TOOL, 2, "y"),
        span("y", {}, 2, "x"),
    )
    assert [call.error and call.error.message for call in log.calls] == ["no", "Timeout", None]
    assert (log.calls[1].lane, log.calls[1].parent) == ("task", log.calls[0].began)


def test_a_list_of_tempo_exports_with_structured_values(tmp_path):
    pairs = [{"key": "command", "value": {"arrayValue": {"values": [{"stringValue": "rm"}, {"stringValue": "a"}]}}}]
    record = span("c", TOOL, startTimeUnixNano=1767225600123456789)
    record["attributes"] += [{"key": "gen_ai.tool.call.arguments", "value": {"kvlistValue": {"values": pairs}}}]
    record["attributes"] += [{"key": "empty", "value": {}}]
    document = [{"batches": [{"instrumentationLibrarySpans": [{"spans": [record]}]}]}, {"resourceLogs": []}]
    log = Log(write(tmp_path / "trace.json", json.dumps(document)))
    assert (log.calls[0].command, log.calls[0].time) == ("rm a", 1767225600123)
    assert log.skipped == {"record of unknown type 'resourceLogs'": 1}
