"""Real providers' traffic, through a real record and replay."""

import hashlib
import json
from urllib.parse import urlsplit

import pytest

from support.agents import record
from support.upstream import Answer

FOLDERS = ["anthropic", "gemini", "openai-chat", "openai-compatible", "openai-responses", "openrouter"]
SENDER = """
    import hashlib
    for request in json.load(open("requests.json")):
        body = request["body"].encode() if request["body"] else None
        response = send(os.environ["AGENTREWIND_URL"] + request["url"], body, request["headers"], request["method"])
        print(response.status, response.headers["content-type"], hashlib.sha256(response.read()).hexdigest())
"""


def target(url):
    parts = urlsplit(url)
    return parts.path + (f"?{parts.query}" if parts.query else "")


def answer(response):
    body, headers = response["body"].encode(), {"content-type": "application/json", **response["headers"]}
    if "stream" in headers["content-type"]:
        body = [body[start : start + 211] for start in range(0, len(body), 211)]
    return Answer(body, response["status"], headers)


def summary(response):
    kind = response["headers"].get("content-type", "application/json")
    return f"{response['status']} {kind} {hashlib.sha256(response['body'].encode()).hexdigest()}"


@pytest.mark.parametrize("folder", FOLDERS)
@pytest.mark.slow
def test_real_traffic_passes_byte_for_byte_and_reads_as_expected(cli, upstream, shared, folder):
    files = sorted((shared / "wire" / folder).glob("*.json"))
    exchanges = [exchange for file in files for exchange in json.loads(file.read_text())["exchanges"]]
    requests = [{**each["request"], "url": "/host" + target(each["request"]["url"])} for each in exchanges]
    (cli.folder / "requests.json").write_text(json.dumps(requests))
    upstream.answer = lambda request: answer(exchanges[len(upstream.requests) - 1]["response"])

    recorded = record(cli, SENDER, "--upstream", f"host={upstream.url}").stdout
    replayed = cli("replay", "run", "--yes").stdout

    assert len(files) >= 11
    assert recorded.splitlines() == replayed.splitlines() == [summary(each["response"]) for each in exchanges]
    assert [(request.path, request.body.text) for request in upstream.requests] == [
        (target(each["request"]["url"]), each["request"]["body"] or "") for each in exchanges
    ]
    rows = {row["step"]: row for row in cli.json("inspect", "run") if row["kind"] == "model_call"}
    for step, exchange in enumerate(exchanges):
        if expected := exchange.get("expect"):
            row, usage = rows[step], rows[step]["usage"]
            found = {
                "text": row["text"],
                "tool_calls": row["toolCalls"],
                "input_tokens": usage["inputTokens"],
                "output_tokens": usage["outputTokens"],
            }
            assert {name: found[name] for name in expected} == expected, f"step {step}"
    assert cli.json("doctor", "run")["problems"] == []
