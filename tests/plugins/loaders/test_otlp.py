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
    assert log.skipped == {}


@pytest.mark.parametrize(
    ("stated", "counts"),
    [
        ({"~usage.cache_write.input_tokens": 60}, (100, 10, 60)),
        ({"~usage.cache_creation_input_tokens": 600}, (700, 10, 600)),
        ({"~usage.reasoning_tokens": 5, "llm.usage.total_tokens": 115}, (100, 15, 0)),
        ({"~usage.reasoning.output_tokens": 5, "~usage.total_tokens": 110}, (100, 10, 0)),
    ],
)
def test_cache_writes_and_reasoning_count_once(tmp_path, stated, counts):
    [reply] = log_of(tmp_path, span("m", CHAT | used(10) | {"~usage.input_tokens": 100} | stated)).replies
    assert (reply.usage.input_tokens, reply.usage.output_tokens, reply.usage.cache_write_tokens) == counts


def test_two_spans_of_one_answer_count_once_and_an_embedding_counts(tmp_path):
    twin = CHAT | used(3) | {"~response.id": "r"}
    embedding = span("e", {"~operation.name": "embeddings", "~usage.input_tokens": 8}, 20)
    log = log_of(tmp_path, span("a", twin), span("b", twin, 1), embedding)
    assert [(x.usage.input_tokens, x.usage.output_tokens) for x in log.replies] == [(None, 3), (8, 0)]


def test_a_sub_agent_with_its_own_conversation_is_not_a_session(tmp_path):
    inner = span("m", CHAT | used(3) | {"~conversation.id": "inner"}, 1, "task")
    assert [x.id for x in log_of(tmp_path, span("task", TOOL | {"~conversation.id": "main"}), inner).sessions] == [
        "main"
    ]


def test_the_ai_sdk(tmp_path):
    asked = {"ai.prompt.messages": [{"role": "user", "content": "Tidy up"}], "ai.usage.outputTokens": 4}
    answer = {"ai.response.toolCalls": [{"toolCallId": "c", "toolName": "bash", "input": json.dumps(ARGS)}]}
    log = log_of(
        tmp_path,
        span("all", {"ai.operationId": "ai.streamText"} | asked),
        span("one", {"ai.operationId": "ai.streamText.doStream"} | asked | answer, 1, "all"),
        span("c", {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "bash", "ai.toolCall.id": "c"}, 2, "one"),
    )
    assert (log.prompts, log.counts["output_tokens"], log.calls[0].command) == (["Tidy up"], 4, "rm a")


SPENT = {"input_tokens": 1, "cache_read_tokens": 20, "output_tokens": 4}
CLAUDE_SPANS = [
    span("i", {"user_prompt": "Tidy up"}, name="claude_code.interaction"),
    span("m", SPENT, 1, "i", name="claude_code.llm_request"),
    span("t", {"tool_name": "Bash", "full_command": "rm a"}, 2, "i", name="claude_code.tool"),
    span("b", {"decision": "reject"}, 3, "t", name="claude_code.tool.blocked_on_user"),
]


def logged(*records):
    rows = [
        {"body": {"stringValue": name}, "timeUnixNano": 10**18 + position, "traceId": "t1"}
        | {"attributes": span("", fields)["attributes"], "spanId": "m"}
        for position, (name, fields) in enumerate(records)
    ]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": rows}]}]}


CLAUDE_LOGS = logged(
    ("claude_code.user_prompt", {"prompt": "Tidy up"}),
    ("claude_code.api_request", SPENT),
    ("claude_code.tool_decision", {"tool_name": "Bash", "decision": "reject", "tool_input": ARGS}),
)


@pytest.mark.parametrize("lines", [[export(*CLAUDE_SPANS)], [CLAUDE_LOGS], [CLAUDE_LOGS, export(*CLAUDE_SPANS)]])
def test_claude_code_s_spans_or_log_records_or_both(tmp_path, lines):
    log = Log(write(tmp_path / "trace.jsonl", lines))
    assert (log.prompts, [reply.usage.input_tokens for reply in log.replies]) == (["Tidy up"], [21])
    assert [(call.command, call.outcome) for call in log.calls] == [("rm a", "refused")]


def test_a_span_s_messages_may_be_log_records(tmp_path):
    records = logged(("gen_ai.user.message", {"content": "Tidy up"}), ("gen_ai.choice", {"message": "Done"}))
    log = Log(write(tmp_path / "trace.jsonl", [export(span("m", CHAT)), records]))
    assert (log.prompts, log.replies[0].text) == (["Tidy up"], "Done")


def test_gemini_cli_s_spans_lack_the_thoughts_that_its_log_records_have(tmp_path):
    sent = [{"role": "user", "parts": [{"text": "<session_context>A</session_context>"}, {"text": "Tidy up"}]}]
    call = {"~tool.name": "bash", "~input.messages": {"args": ARGS}, "~output.messages": {"outcome": "cancel"}}
    spans = export(
        span("m", {"~operation.name": "llm_call", "~input.messages": sent} | used(4)),
        span("t", {"~operation.name": "tool_call"} | call, 9),
    )
    records = logged(
        ("gemini_cli.user_prompt", {"prompt": "Tidy up"}),
        ("gemini_cli.api_response", {"output_token_count": 4, "thoughts_token_count": 2}),
        ("gen_ai.client.inference.operation.details", CHAT | used(4)),
        ("gemini_cli.tool_call", {"function_name": "bash", "function_args": ARGS, "decision": "reject"}),
    )
    for document, usage in ((spans, (4, True)), (records, (6, False))):
        log = Log(write(tmp_path / "trace.json", document))
        assert [(reply.usage.output_tokens, reply.usage.is_partial) for reply in log.replies] == [usage]
        assert (log.prompts, [(x.command, x.outcome) for x in log.calls]) == (["Tidy up"], [("rm a", "refused")])
