import base64
import gzip
import json
import subprocess
import zlib
from pathlib import Path

import brotli
import pytest
import yaml
import zstandard

from support.agents import agent, events
from support.installs import python_with
from support.logs import Log
from support.recorders import QUESTION, URL, cassette, completion, interaction

pytestmark = pytest.mark.in_process

ANSWER = json.dumps(completion("Héllo"), ensure_ascii=False).encode()
ASKED = json.dumps(QUESTION)
ENCODED = base64.b64encode(ANSWER).decode()
DIALECTS = {
    "ruby": f"""---
http_interactions:
- request:
    method: post
    uri: {URL}
    body: {{encoding: UTF-8, string: '{ASKED}'}}
  response:
    status: {{code: 200, message: OK}}
    headers: {{!binary "Q29udGVudC1UeXBl": [application/json]}}
    body:
      encoding: ASCII-8BIT
      string: !binary |-
        {ENCODED}
  recorded_at: Mon, 08 Jun 2026 18:45:55 GMT
""",
    "betamax": json.dumps(
        {
            "http_interactions": [
                {
                    "request": {"method": "POST", "uri": URL, "body": {"encoding": "utf-8", "string": ASKED}},
                    "response": {"status": {"code": 200}, "body": {"base64_string": ENCODED, "string": ""}},
                }
            ]
        }
    ),
    "go": f"""---
version: 2
interactions:
    - id: 0
      request: {{body: '{ASKED}', url: "{URL}", method: POST}}
      response: {{body: !!binary {ENCODED}, status: 200 OK, code: 200, duration: 1m1.5s}}
""",
    "old httpx": f"""interactions:
- request: {{body: '{ASKED}', uri: "{URL}", method: POST}}
  response: {{content: '{ANSWER.decode()}', status_code: 200, http_version: HTTP/1.1}}
""",
    "python objects": f"""# Recorded by hand
interactions:
- request:
    body: !!python/object/new:_io.BytesIO
      state: !!python/tuple [!!binary {base64.b64encode(ASKED.encode()).decode()}, 0, null]
    method: !!python/unicode POST
    uri: {URL}
  response: {{body: {{string: !!python/str '{ANSWER.decode()}'}}, status: {{code: 200}}}}
""",
    "aiohttp": f"""interactions:
- request: {{body: {ASKED}, uri: "{URL}", method: POST}}
  response: {{body: {{string: '{ANSWER.decode()}'}}, status: {{code: 200}}}}
""",
    "pydantic-ai": f"""interactions:
- request: {{parsed_body: {ASKED}, uri: "{URL}", method: POST}}
  response: {{parsed_body: {ANSWER.decode()}, status: {{code: 200}}}}
""",
    "php": f"""
-
    request:
        method: POST
        url: '{URL}'
        body: '{ASKED}'
    response:
        status: {{http_version: '2', code: '200'}}
        body: '{ANSWER.decode()}'
""",
    "langchain": f"""requests:
- body: '{ASKED}'
  method: POST
  uri: '**REDACTED**'
responses:
- {{body: {{string: !!binary {ENCODED}}}, status: {{code: 200}}}}
""",
}
PUBLIC = {
    "vcrpy-gzip-gemini-tools.yaml": (2, 2, "GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"),
    "vcrpy-sse-anthropic-parallel-tools.yaml": (2, 2, "ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    "pydantic-ai-responses-conversation.yaml": (4, 2, "OPENAI_BASE_URL", "https://api.openai.com/v1"),
    "pydantic-ai-anthropic-count-tokens.yaml": (2, 1, "ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    "ruby-vcr-binary-openrouter-tools.yml": (2, 2, "OPENROUTER_BASE_URL", "https://openrouter.ai/api/v1"),
    "go-vcr-sse-openai-chat-tools.yaml": (2, 2, "OPENAI_BASE_URL", "https://api.openai.com/v1"),
}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("form", [bytes, gzip.compress, lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")])
def test_each_dialect_gives_the_same_call(tmp_path, dialect, form):
    (tmp_path / "tape").write_bytes(form(DIALECTS[dialect].encode()))
    log = Log(tmp_path / "tape")
    [call] = log.events
    assert (call.kind, call.request.route, call.request.path) == ("model_call", "openai", "/chat/completions")
    assert (call.request.body.json(), call.response.body.json()) == (QUESTION, completion("Héllo"))
    assert (call.duration_ms, call.time) == {"go": (61500, None), "ruby": (None, 1780944355000)}.get(
        dialect, (None,) * 2
    )
    assert not log.skipped


@pytest.mark.parametrize(
    ("stated", "body"),
    [
        ("gzip", gzip.compress(ANSWER)),
        ("br", brotli.compress(ANSWER)),
        ("zstd", zstandard.compress(ANSWER)),
        ("deflate", zlib.compress(ANSWER)),
        ("deflate", zlib.compress(ANSWER, wbits=-15)),
        ("", gzip.compress(ANSWER)),
        *((name, ANSWER) for name in ("gzip", "br", "zstd", "deflate")),
    ],
    ids=lambda value: value if isinstance(value, str) else "plain" if value == ANSWER else "packed",
)
def test_a_body_is_stored_plain_whatever_its_header_says(cli, stated, body):
    headers = {"Content-Length": "7", "Transfer-Encoding": "chunked"} | ({"Content-Encoding": stated} if stated else {})
    [call] = Log(cassette(interaction(response=body, received=headers))).events
    assert (call.response.body.data, call.response.headers) == (ANSWER, {"content-type": "application/json"})


def test_damage_costs_only_the_interactions_that_it_touches(cli):
    broken = interaction(response=gzip.compress(ANSWER)[:20], received={"Content-Encoding": "gzip"})
    path = cassette(interaction(), broken, {"request": {"uri": URL}}, interaction(), interaction())
    path.write_text(path.read_text().rpartition("chat.completion")[0])
    result = cli("inspect", path, "--json")
    assert len(json.loads(result.stdout)) == 2
    for reason in ("Skipped 3 records", "not valid gzip", "no response status", "damaged end of the cassette"):
        assert reason in result.stderr


def test_an_answer_that_is_an_object_is_shown(cli):
    [row] = cli.json("inspect", cassette(interaction(response=completion({"title": "Apples"}))))
    assert json.loads(row["text"]) == {"title": "Apples"}


def test_yaml_is_only_ever_data(cli):
    Path("tape.yaml").write_text(DIALECTS["aiohttp"] + "  note: !!python/object/apply:os.mkdir [made]\n")
    assert len(Log("tape.yaml").events) == 1
    assert not Path("made").exists()
    levels = "".join(f"    a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
    Path("wide.yaml").write_text(f"interactions:\n- request:\n    a0: &a0 text\n{levels}")
    assert "expand to too much" in cli("inspect", "wide.yaml", status=2).stderr
    Path("deep.yaml").write_text("interactions:\n- request: " + "[" * 5000)
    assert "not valid YAML" in cli("inspect", "deep.yaml", status=2).stderr


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_cassette_replays_to_the_requests_in_it(cli, shared, name):
    total, model_calls, variable, base = PUBLIC[name]
    path = shared / "cassettes" / name
    cli("import", path, "--id", "run")
    stored = events(cli)
    assert (len(stored), sum(event.kind == "model_call" for event in stored)) == (total, model_calls)
    document = yaml.load(path.read_text(), yaml.BaseLoader)
    asked = [each["request"] for each in document.get("interactions") or document["http_interactions"]]
    if "parsed_body" in asked[0]:
        asked = [each["request"] for each in yaml.safe_load(path.read_text())["interactions"]]
    Path("asked.json").write_text(json.dumps(asked))
    program = f"""
        for request in json.load(open("asked.json")):
            path = (request.get("uri") or request["url"]).removeprefix({base!r})
            body = request.get("parsed_body", request.get("body"))
            body = body["string"] if "encoding" in (body if isinstance(body, dict) else ()) else body
            body = body.encode() if isinstance(body, str) else body
            response = send(os.environ[{variable!r}] + path, body, method=request["method"].upper())
            print(response.status, len(response.read()))
    """
    served = cli("replay", "run", "--", *agent(program)).stdout
    assert served.splitlines() == [f"200 {len(event.response.body.data)}" for event in stored]


@pytest.mark.slow
def test_the_official_sdk_replays_another_hosts_cassette_and_a_changed_request_is_drift(cli):
    cli("import", cassette(interaction(url="https://api.groq.com/openai/v1/chat/completions")))
    program = """
        from openai import OpenAI
        messages = [{"role": "user", "content": sys.argv[1]}]
        print(OpenAI(api_key="dummy").chat.completions.create(model="m", messages=messages).choices[0].message.content)
    """
    assert cli("replay", "tape", "--", *agent(program), "Hi").stdout == "Hello\n"
    assert "messages[0].content" in cli("replay", "tape", "--", *agent(program), "Bye", status=3).stderr
    assert "stores no command" in cli("replay", "tape", status=2).stderr


def test_a_host_named_in_the_program_is_served_from_the_file_and_not_contacted(cli, upstream):
    url = f"{upstream.url}/v1/chat/completions"
    program = f"""
        from urllib.request import urlopen
        print(json.load(urlopen({url!r}, {ASKED.encode()!r}))["choices"][0]["message"]["content"])
    """
    assert cli("replay", cassette(interaction(url=url)), "--", *agent(program)).stdout == "Hello\n"
    assert not upstream.requests


def test_an_import_forks_through_the_users_own_upstream_and_the_fork_replays(cli, upstream):
    second = {"model": "m", "messages": [{"role": "user", "content": "Hello again"}]}
    cli("import", cassette(interaction(), interaction(second)))
    program = agent("print(ask(ask('Hi') + ' again'))")
    assert cli("fork", "tape", "--step", 1, "--id", "child", "--system", "S", "--", *program).stdout == "answer 1\n"
    assert cli("replay", "child", "--", *program).stdout == "answer 1\n"
    assert [body["messages"][0]["content"] for body in upstream.bodies] == ["S"]


@pytest.mark.slow
@pytest.mark.parametrize("serializer", ["yaml", "json"])
def test_what_vcrpy_records_from_the_sdks_replays_to_them(cli, upstream, serializer):
    python = python_with("vcrpy==9.4.2", "openai<3", "requests", "aiohttp")
    _, program = agent("""
        import asyncio, aiohttp, openai, requests
        url, body = os.environ["OPENAI_BASE_URL"], {"model": "m", "messages": [{"role": "user", "content": "Hé"}]}
        print(openai.OpenAI().chat.completions.create(**body).choices[0].message.content)
        chunks = openai.OpenAI().chat.completions.create(**body, stream=True)
        print("".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices))
        print(requests.post(url + "/chat/completions", json=body).json()["choices"][0]["message"]["content"])
        async def main():
            async with aiohttp.ClientSession() as session, session.post(url + "/chat/completions", json=body) as got:
                print((await got.json())["choices"][0]["message"]["content"])
        asyncio.run(main())
    """)
    taping = f"import runpy, vcr\nwith vcr.use_cassette('tape', serializer={serializer!r}): runpy.run_path({program!r})"
    recorded = subprocess.run([python, "-c", taping], env=upstream.env, capture_output=True, text=True)
    assert recorded.stdout == "answer 1\nanswer 2\nanswer 3\nanswer 4\n", recorded.stderr
    cli("import", "tape", "--id", "run")
    assert cli("replay", "run", "--", python, program).stdout == recorded.stdout
    assert len(upstream.requests) == 4
