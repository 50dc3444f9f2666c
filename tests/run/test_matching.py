"""Which recorded answer a request gets."""

import json
import threading
import time

import pytest

from agentrewind.plugin import Reply, ToolRequest
from support.agents import agent, events, record, replay_report
from support.upstream import Answer

TOOL_LOOP = """
    messages = []
    for question in ("Count to three.", "Count to three."):
        messages.append({"role": "user", "content": question})
        while (reply := message(messages)).get("tool_calls"):
            messages += [reply, {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "ok"}]
        messages.append(reply)
        print(reply["content"], [each["tool_call_id"] for each in messages if each["role"] == "tool"])
"""


def rerun(cli, source, *flags, status=0):
    return replay_report(cli, *flags, "--", *agent(source, "changed.py"), status=status)


def test_a_tool_loop_with_one_user_message_is_one_event_a_turn(cli, upstream):
    def answer(request):
        turn = len(upstream.requests)
        return f"done {turn}" if turn % 3 == 0 else Reply(tool_calls=[ToolRequest(id=f"call_{turn}", name="count")])

    upstream.answer = answer
    recorded = record(cli, TOOL_LOOP).stdout

    assert recorded.splitlines()[1] == "done 6 ['call_1', 'call_2', 'call_4', 'call_5']"
    assert [event.step for event in events(cli)] == list(range(6))
    assert cli("replay", "run").stdout == recorded
    assert len(upstream.requests) == 6


def test_identical_requests_get_their_own_answers_in_order(cli, upstream):
    recorded = record(cli, "print([ask('Roll a die.') for _ in range(3)])").stdout

    assert recorded == "['answer 1', 'answer 2', 'answer 3']\n"
    assert [cli("replay", "run").stdout for _ in range(2)] == [recorded] * 2


def test_a_429_and_its_retry_replay_as_they_happened(cli, upstream):
    limited = Answer(b'{"error": {"message": "slow down"}}', 429, {"retry-after": "7"})
    upstream.answer = lambda request: limited if len(upstream.requests) == 1 else "at last"
    source = "first = chat('Hi'); print(first.status, first.headers['retry-after'], first.read(), ask('Hi'))"

    recorded = record(cli, source).stdout

    assert recorded == """429 7 b'{"error": {"message": "slow down"}}' at last\n"""
    assert cli("replay", "run").stdout == recorded


def test_independent_calls_may_swap(cli, upstream):
    record(cli, "print(ask('title'), ask('summary'))")

    assert rerun(cli, "print(ask('summary'), ask('title'))").stdout == "answer 2 answer 1\n"


VARIANTS = [
    "ask('Hi', model='a')",
    "ask('Hi', model='b')",
    "ask('Hi', temperature=1)",
    "ask('Hi', tools=[{'type': 'function', 'function': {'name': 'f'}}])",
    "ask([{'role': 'system', 'content': 'Be brief.'}, {'role': 'user', 'content': 'Hi'}])",
    "ask([{'role': 'user', 'content': 'Hi'}, {'role': 'tool', 'tool_call_id': 'c', 'content': '1'}])",
    "ask([{'role': 'user', 'content': 'Hi'}, {'role': 'tool', 'tool_call_id': 'c', 'content': '2'}])",
]


def test_the_whole_request_is_its_identity(cli, upstream):
    record(cli, "\n".join(f"print({call})" for call in VARIANTS))

    backwards = rerun(cli, "\n".join(f"print({call})" for call in reversed(VARIANTS))).stdout

    assert backwards.splitlines() == [f"answer {number}" for number in range(len(VARIANTS), 0, -1)]


def test_key_order_spacing_and_escapes_do_not_count(cli, upstream):
    source = "print(send(os.environ['OPENAI_BASE_URL'] + '/chat/completions', {!r}.encode()).status)"
    record(cli, source.format('{"model":"m","messages":[{"role":"user","content":"é/"}]}'))

    respelled = '{ "messages": [ {"content": "\\u00e9\\/", "role": "user"} ],\n "model": "m" }'

    assert rerun(cli, source.format(respelled)).stdout == "200\n"


@pytest.mark.parametrize("header", ["X-AgentRewind-Site", "X-AgentRewind-Lane"])
@pytest.mark.slow
def test_site_and_lane_break_ties_and_stop_at_the_gateway(cli, upstream, header):
    source = "print([ask('Hi', headers={{{!r}: name}}) for name in {!r}])"
    record(cli, source.format(header, ["../a", "b"]))

    assert rerun(cli, source.format(header, ["b", "../a"])).stdout == "['answer 2', 'answer 1']\n"
    assert not [name for request in upstream.requests for name in request.headers if "agentrewind" in name]


def test_claude_codes_cache_value_is_forwarded_but_not_compared(cli, upstream):
    source = """
        system = [{"type": "text", "text": f"x-anthropic-billing-header: cc_version=2.1; cch={os.environ['CCH']};"}]
        body = {"model": "m", "system": system, "messages": [], "metadata": {"user_id": os.environ["CCH"]}}
        print(send(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body).status)
    """
    record(cli, source, env={"CCH": "0a1b2"})

    assert "cch=0a1b2;" in upstream.requests[0].body.text
    assert cli("replay", "run", env={"CCH": "fffff"}).stdout == "200\n"


def test_a_request_that_no_codec_knows_is_matched_whole(cli, upstream):
    upstream.answer = lambda request: Answer(bytes(range(256)) + request.body.data, headers={"content-type": "x/y"})
    source = "print(send(os.environ['OPENAI_BASE_URL'] + '/files?page=2', {!r}, method='PUT').read().hex())"

    recorded = record(cli, source.format(b"\xff\x00")).stdout

    assert [event.kind for event in events(cli)] == ["http"]
    assert (upstream.requests[0].method, upstream.requests[0].path) == ("PUT", "/v1/files?page=2")
    assert cli("replay", "run").stdout == recorded == bytes(range(256)).hex() + "ff00\n"
    assert rerun(cli, source.format(b"\xfe\x00"), status=3).report["outcome"] == "drift"


RACE = """
    import http.client, selectors
    from urllib.parse import urlsplit
    url = urlsplit(os.environ["OPENAI_BASE_URL"] + "/chat/completions")
    headers = {"content-type": "application/json", "authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    # The kernel lists sockets in the order in which their answers came, however late the program looks.
    waiting, order = selectors.DefaultSelector(), []
    for name in "abc":
        connection = http.client.HTTPConnection(url.netloc)
        connection.connect()
        waiting.register(connection.sock, selectors.EVENT_READ, connection)
        body = {"model": "m", "messages": [{"role": "user", "content": name}]}
        connection.request("POST", url.path, json.dumps(body), headers)
    while len(order) < 3:
        for ready, _ in waiting.select():
            waiting.unregister(ready.fileobj)
            order.append(json.load(ready.data.getresponse())["choices"][0]["message"]["content"])
            open("got " + order[-1], "w").close()
    print(order)
"""


@pytest.mark.slow
def test_a_race_has_the_recorded_winner(cli, upstream):
    everyone = threading.Barrier(3)

    def answer(request):
        name = request.body.json()["messages"][0]["content"]
        everyone.wait()
        earlier = {"a": "c", "b": "a"}.get(name)
        while earlier and not (cli.folder / f"got {earlier}").exists():
            time.sleep(0.01)
        return name

    upstream.answer = answer

    assert record(cli, RACE).stdout == "['c', 'a', 'b']\n"
    assert [cli("replay", "run").stdout for _ in range(3)] == ["['c', 'a', 'b']\n"] * 3

    one_by_one = rerun(cli, "print([ask(name) for name in 'bac'])")
    assert one_by_one.stdout == "['b', 'a', 'c']\n"
    assert one_by_one.stderr.count("no longer answered in their recorded order") == 1


@pytest.mark.slow
def test_a_long_conversation_is_stored_once(cli, upstream):
    source = """
        import random
        words, messages = random.Random(1), []
        for turn in range(200):
            messages.append({"role": "user", "content": words.randbytes(1024).hex()})
            messages.append(message(messages))
    """
    record(cli, source)

    sent = [request.body.data for request in upstream.requests]
    assert sum(map(len, sent)) > 41_000_000
    assert sum(file.stat().st_size for file in (cli.store / "run").rglob("*") if file.is_file()) <= 800_000
    assert [event.request.body.data for event in events(cli)] == sent
    assert json.loads(sent[-1])["messages"][-2]["content"] == "answer 199"
    assert replay_report(cli).report["served"] == 200
