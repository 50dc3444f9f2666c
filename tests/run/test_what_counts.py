"""Change any part of any request, and the replay drifts unless a named rule forgives it and counts it."""

import copy
import json
import os
import random
import shutil
import time
import uuid
from urllib.parse import urlencode

import pytest

import agentrewind
from agentrewind_cli.engine.interfaces import Noise
from agentrewind_cli.engine.matching.masks import Masked, Masks, are_alike
from support.agents import agent, events, record, replay_report, stored_bytes
from support.client import send
from support.upstream import Answer

CLIENT = {"user-agent": "sdk/1.0", "x-stainless-os": "Linux", "traceparent": "00-aa-bb-01", "x-request-id": "r1"}
SAID = [{"role": "user", "content": [{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}]}]
FIELDS = {"user": "u1", "metadata": {"run": "r1"}, "prompt_cache_key": "k1"}
REQUESTS = [
    {"path": "openai/chat/completions", "body": {"model": "m", "messages": SAID, **FIELDS}},
    {"path": "openai/responses", "body": {"model": "m", "input": "Hi", **FIELDS}},
    {"path": "anthropic/v1/messages", "body": {"model": "m", "messages": SAID, "metadata": {"user_id": "u1"}}},
    {"path": "api/forms/7/responses", "body": {"input": "yes", "messages": SAID, **FIELDS}},
]
AT_ANY_API = {"user-agent": "client headers", "x-stainless-os": "client headers"}
AT_ANY_API |= {"traceparent": "tracing headers", "x-request-id": "tracing headers"}
AT_A_MODEL_API = {"x-session-id": "session headers", "accept": "client headers", "metadata": "$.metadata"}
AT_A_MODEL_API |= {"prompt_cache_key": "$.prompt_cache_key", "cache_control": "$.messages[*].content[*].cache_control"}


def whole(request):
    headers = CLIENT | {"x-tenant-id": "t1", "range": "bytes=0-9", "x-session-id": "s1", "accept": "text/csv"}
    headers |= {"x-portkey-provider": "groq", "x-prompt-version": "1", "x-as-of-timestamp": "2024-01-01"}
    return request | {"headers": headers, "query": {"page": "2", "key": "llama", "signature": "transfer"}}


def leaves(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else None
    return [path] if items is None else [leaf for key, item in items for leaf in leaves(item, (*path, key))]


def changed(request, path, chance):
    holder = request = copy.deepcopy(request)
    for key in path[:-1]:
        holder = holder[key]
    if path[0] != "path" and chance.random() < 0.3:
        del holder[path[-1]]
    else:
        holder[path[-1]] += chance.choice("xyz019")
    return request


def ask(run, request):
    return send(
        f"{run.url}/{request['path']}?{urlencode(request['query'])}", request["body"], request["headers"]
    ).read()


@pytest.mark.parametrize("request_", [*map(whole, REQUESTS)], ids=lambda request: request["path"])
def test_every_change_drifts_or_is_counted(cli, upstream, monkeypatch, request_):
    for name, value in upstream.env.items():
        monkeypatch.setenv(name, value)
    upstream.answer = lambda request: {"answer": 1}
    with agentrewind.record("run", upstreams={"api": upstream.url}) as run:
        ask(run, request_)
    rules = AT_ANY_API | ({} if request_["path"].startswith("api/") else AT_A_MODEL_API)
    chance = random.Random(request_["path"])

    for path in leaves(request_):
        try:
            with agentrewind.replay("run") as run:
                ask(run, changed(request_, path, chance))
            forgiven = run.report["forgiven"]
        except agentrewind.DriftError:
            forgiven = None
        assert forgiven == next(({rules[key]: 1} for key in path if key in rules), None), path


@pytest.mark.parametrize("body", ['{"amount": %s}', '{"amounts": [%s]}', "[%s]"])
def test_every_digit_of_a_number_counts_but_not_its_spelling(cli, upstream, body):
    upstream.answer = lambda request: {"answer": 1}
    with agentrewind.record("run", upstreams={"api": upstream.url}) as run:
        for number in ("0.1", "1.000000000000000001"):
            send(f"{run.url}/api/pay", (body % number).encode()).read()

    with pytest.raises(agentrewind.DriftError, match="step 1"), agentrewind.replay("run") as run:
        for number in ("0.10000000000000001", "1.000000000000000099"):
            send(f"{run.url}/api/pay", (body % number).encode()).read()


def test_a_password_with_any_signs_matches_without_the_vault(cli, upstream):
    upstream.answer = lambda request: {"answer": 1}
    login = {"password": "Grüße&(48)!x", "arguments": json.dumps({"password": "Süß&4815\\x"})}
    with agentrewind.record("run", upstreams={"api": upstream.url}) as run:
        send(f"{run.url}/api/login", login).read()
    (cli.store / "run" / "vault.enc").unlink()

    with agentrewind.replay("run") as run:
        assert send(f"{run.url}/api/login", login).status == 200
    assert b"(48)" not in stored_bytes(cli.store)


def test_a_changed_number_under_a_secrets_name_is_plain_drift(cli, upstream):
    upstream.answer = lambda request: {"answer": 1}
    with agentrewind.record("run", upstreams={"api": upstream.url}) as run:
        send(f"{run.url}/api/login", {"password": 48151623}).read()

    with pytest.raises(agentrewind.DriftError, match="step 0"), agentrewind.replay("run") as run:
        assert send(f"{run.url}/api/login", {"password": 73916482}).status == 400
    assert run.report["drifts"][0]["differences"][0]["path"] == "$.password"


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [
        "chat('Hi', metadata={'customer': name})",
        "chat('Hi', headers={'x-request-id': name})",
        "send(os.environ['AGENTREWIND_URL'] + '/api/me', headers={'authorization': f'Bearer {name}-4c1e9b07'})",
    ],
)
def test_between_equal_calls_the_one_whose_noise_agrees_wins(cli, upstream, call):
    source = f"print(sorted((name, {call}.read()) for name in os.environ['ORDER'].split()))"
    recorded = record(cli, source, "--upstream", f"api={upstream.url}", env={"ORDER": "a b c"}).stdout

    assert cli("replay", "run", env={"ORDER": "c a b"}).stdout == recorded
    assert b"4c1e9b07" not in stored_bytes(cli.store)


def test_a_session_that_kept_no_headers_is_compared_by_what_it_kept(cli, upstream):
    source = "send(os.environ['OPENAI_BASE_URL'] + '/files' + os.environ['QUERY'], headers=json.loads(os.environ['H']))"
    record(cli, source, env={"QUERY": "?page=1", "H": "{}"})
    file = cli.store / "run" / "events.jsonl"
    event = json.loads(file.read_text())
    del event["request"]["noise"]
    file.write_text(json.dumps(event) + "\n")

    cli("replay", "run", env={"QUERY": "?page=1&sig=a", "H": '{"range": "bytes=0-9"}'})
    cli("replay", "run", env={"QUERY": "?page=2", "H": "{}"}, status=3)


def test_a_response_has_all_its_headers_and_placeholders_without_the_vault(cli, upstream):
    cookies = {"set-cookie": "sid=9f2d71b0e3a64c58; Expires=Wed, 21 Oct 2037 07:28:00 GMT", "Set-Cookie": "lang=en"}
    upstream.answer = lambda request: Answer(b"{}", headers={"x-api-key": "k-77", "x-object-key": "a.csv", **cookies})
    source = """
        url = os.environ["AGENTREWIND_URL"] + "/api/x"
        got = send(url).headers
        print(got["x-api-key"], got["x-object-key"], got.get_all("set-cookie"))
        send(url, headers={"cookie": "; ".join(each.split(";")[0] for each in got.get_all("set-cookie"))})
    """
    recorded = record(cli, source, "--upstream", f"api={upstream.url}").stdout

    assert cli("replay", "run").stdout == recorded
    assert b"9f2d71b0" not in stored_bytes(cli.store) and b"k-77" not in (cli.store / "run/events.jsonl").read_bytes()
    (cli.store / "run" / "vault.enc").unlink()
    hidden = recorded.replace("k-77", "[redacted:1]").replace("9f2d71b0e3a64c58", "[redacted:2]")
    assert cli("replay", "run").stdout == hidden


KEY, OTHER = "sk-" + "Zq7Lm2Xv9Rt4Kp8Wn3Bd", "sk-" + "Yh5Tg8Rf2Ed7Ws4Qa1Zx"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "with_vault", "without"),
    [
        (f"?key={OTHER} now", 3, 0),
        (f"?key={KEY}&mode=delete now", 3, 3),
        (f"?key={KEY}。删除 now", 3, 3),
        ("?key=everything now", 3, 3),
    ],
)
def test_a_placeholder_stands_for_no_other_text(cli, upstream, text, with_vault, without):
    (cli.folder / "text").write_text(f"?key={KEY} now")
    record(cli, "ask(open('text').read())")
    (cli.folder / "text").write_text(text)

    assert OTHER not in cli("replay", "run", status=with_vault).stderr
    (cli.store / "run" / "vault.enc").unlink()
    assert replay_report(cli, status=without).report["forgiven"] == ({} if without else {"secrets": 1})


@pytest.mark.slow
def test_a_variables_new_value_stands_for_its_old_one_but_another_variables_does_not(cli, upstream):
    cli.env |= {"READ_TOKEN": KEY, "ADMIN_TOKEN": OTHER, "WHICH": "READ_TOKEN"}
    record(cli, "ask(os.environ[os.environ['WHICH']])")

    assert replay_report(cli, env={"READ_TOKEN": KEY[::-1]}).report["forgiven"] == {"secrets": 1}
    cli("replay", "run", env={"WHICH": "ADMIN_TOKEN"}, status=3)


def test_the_recorded_folder_binds_to_todays(cli, upstream, tmp_path_factory):
    upstream.answer = lambda request: request.body.json()["messages"][0]["content"]
    record(cli, "print(ask(os.getcwd() + '/notes'))")
    shutil.copytree(cli.folder, clone := tmp_path_factory.mktemp("clones") / "shop")

    result = cli("replay", "run", cwd=clone)

    assert result.stdout == f"{clone}/notes\n" and "cwd" in result.stderr


NOW = int(time.time())


@pytest.mark.parametrize(
    ("mask", "covered", "left"),
    [
        ("time", [f"at {NOW}", f"{NOW}123", "created: 1234567890", "09:30", "9:30 pm", "3 March 2026"], []),
        ("time", [], ["order 1234567890", "2125550100", f"order {NOW}", "verse 3:16", "1234-56-78", "00:11:22:33:44"]),
        ("uuid", [uuid.UUID(int=5, version=4).hex], ["9e107d9d372bb6826bd81d3542a419d6"]),
        ("cwd", ["/srv/app/x"], ["/usr/srv/app", "/srv/app.bak", "/srv/apple"]),
    ],
)
def test_a_mask_covers_its_kind_of_value_and_nothing_else(mask, covered, left):
    masks = Masks(Noise(masks=(mask,)), ["/srv/app"])

    assert [text for text in covered + left if masks.blur(text, []) != text] == covered


def test_two_files_in_tmp_are_not_one_temporary_name():
    pairs = [("tmpa8x_k2qz", "tmp0pl3mwv7"), ("job-4411", "job-90211"), ("orders.csv", "people.csv"), ("v1", "v2")]

    alike = [are_alike(*(Masked("tmp", f"/tmp/{name}") for name in pair)) for pair in pairs]

    assert alike == [True, True, False, False]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("shop: shop0", "shop: shop3"),
        ("order 12345678", "order 12345679"),
        ("Fly on 2031-03-01", "Fly on 2031-04-05"),
        tuple(f"Delete customer {digit * 8}-4d5a-4b6c-8d7e-9f0a1b2c3d4e" for digit in "37"),
    ],
)
def test_a_real_change_is_not_called_noise(cli, upstream, old, new):
    record(cli, "ask(os.environ['TEXT'], customer_id=os.environ['TEXT'])", env={"TEXT": old})

    assert replay_report(cli, env={"TEXT": new}, status=3).report["drifts"][0]["suggestion"] == ""


@pytest.mark.slow
def test_a_time_that_chooses_the_answer_is_not_called_noise(cli, upstream):
    record(cli, "chat('Hi', headers={'x-as-of-timestamp': os.environ['DAY']})", env={"DAY": "2024-01-01"})

    assert replay_report(cli, env={"DAY": "2025-06-01"}, status=3).report["drifts"][0]["suggestion"] == ""


@pytest.mark.slow
def test_a_suggested_rule_hides_nothing_more(cli, upstream):
    text = "Now: 2026-01-02 03:04:{}. Fly on 2031-03-0{}."
    record(cli, "ask(os.environ['TEXT'])", env={"TEXT": text.format(11, 1)})
    later = {"TEXT": text.format(47, 1)}

    os.system(replay_report(cli, env=later, status=3).report["drifts"][0]["suggestion"])

    cli("replay", "run", env=later)
    cli("replay", "run", env={"TEXT": text.format(47, 9)}, status=3)


def test_drift_names_the_step_that_was_due_even_if_a_later_one_is_more_alike(cli, upstream):
    record(cli, "ask('one'); ask('a long history of one, then two'); ask('three')")
    assert len(events(cli)) == 3

    for source, step in (("ask('a long history of one, then six')", 0), ("ask('one'); ask('one')", 1)):
        assert replay_report(cli, "--", *agent(source), status=3).report["drifts"][0]["step"] == step
