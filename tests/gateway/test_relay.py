"""The program sees what it would have seen, on record and on replay."""

import contextlib
import gzip
import itertools
import json
import os
import socket
import ssl
import subprocess
import threading
import time

import pytest
import trustme
import zstandard

from support.agents import agent, events, record, replay_report
from support.upstream import RESET, Answer, Upstream, stream

FRAME = b'data: {"choices": [{"index": 0, "delta": {"content": "caf\xc3\xa9"}}]}\r\n\r\n'
DONE = b"data: [DONE]\n\n"
OBSERVER = """
    try:
        response = chat("Hi", stream=True, timeout=float(os.environ.get("PATIENCE", 60)))
        print(response.status, response.headers["content-type"])
        print(response.read())
    except Exception as error:
        print("broken" if isinstance(error, ConnectionError) else type(error).__name__, getattr(error, "partial", ""))
"""
FAULTS = {
    "reset before the head": (RESET, "unreachable"),
    "reset in mid-stream": (stream([FRAME, FRAME[:20], RESET]), "upstream-closed"),
    "short body": (Answer(b'{"id":', headers={"content-length": "99", "content-type": "a/b"}), "upstream-closed"),
    "bad JSON": (Answer(b'{"choices": [}'), "complete"),
    "bad UTF-8": (Answer(b'{"text": "\xff\xfe\xed\xa0\x80"}'), "complete"),
    "bad UTF-8 in a stream": (stream([b"data: \xff\n\n", FRAME, DONE]), "complete"),
    "a character cut by a chunk": (stream([FRAME[:-10], FRAME[-10:], DONE]), "complete"),
    "an error in mid-stream": (stream([FRAME, b'data: {"error": {"message": "overloaded"}}\n\n']), "complete"),
    "an HTML error page": (Answer(b"<h1>Bad gateway</h1>", 502, {"content-type": "text/html"}), "complete"),
    "no content": (Answer(b"", 204), "complete"),
}


def direct_output(cli, command):
    return subprocess.run(command, env=os.environ | cli.env, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.slow
def test_an_upstreams_fault_reaches_the_program_unchanged(cli, upstream, fault):
    answer, ending = FAULTS[fault]
    upstream.answer = lambda request: answer

    expected = direct_output(cli, agent(OBSERVER))

    assert record(cli, OBSERVER).stdout == expected
    assert cli("replay", "run").stdout == expected
    assert [event.end for event in events(cli)] == [ending]
    assert len(cli.json("inspect", "run")) == 1
    assert cli.json("doctor", "run")["problems"] == []


def test_an_upstream_that_refuses_is_named(cli, upstream):
    upstream.stop()

    recorded = record(cli, OBSERVER)

    assert f"127.0.0.1:{upstream.port} cannot be reached" in recorded.stderr
    assert cli("replay", "run").stdout == recorded.stdout == "broken \n"


def test_a_stalled_upstream_times_the_program_out_again_on_replay(cli, upstream):
    over = threading.Event()
    upstream.answer = lambda request: over.wait(60) and "late"
    cli.env["PATIENCE"] = "0.5"

    recorded = record(cli, OBSERVER).stdout
    over.set()

    assert cli("replay", "run").stdout == recorded == "TimeoutError \n"


def test_each_chunk_is_relayed_as_it_arrives(cli, upstream):
    def chunks():
        yield FRAME
        while not (cli.folder / "seen").exists():
            time.sleep(0.01)
        yield DONE

    upstream.answer = lambda request: stream(chunks())
    source = "r = chat('Hi', stream=True); print(r.read1()); open('seen', 'w').close(); print(r.read1())"

    assert record(cli, source).stdout == f"{FRAME}\n{DONE}\n"
    assert [size for size, _ in events(cli)[0].response.chunks] == [len(FRAME), len(DONE)]
    assert cli("replay", "run").stdout == f"{FRAME}\n{DONE}\n"


def endless(*first):
    for chunk in itertools.chain(first, itertools.repeat(b": ping\n\n")):
        yield chunk
        time.sleep(0.05)


def test_a_hang_up_after_the_final_frame_is_a_complete_call(cli, upstream):
    upstream.answer = lambda request: stream(endless(FRAME, DONE))
    source = "r = chat('Hi', stream=True); print(next(line for line in r if b'DONE' in line)); os._exit(0)"

    record(cli, source)

    assert [event.end for event in events(cli)] == ["complete"]
    assert replay_report(cli).report["outcome"] == "ok"


def test_a_stream_that_never_ends_hangs_nothing(cli, upstream):
    upstream.answer = lambda request: stream(endless(FRAME)) if request.body.json().get("stream") else "next"
    source = "r = chat('Hi', stream=True); print(r.readline()); r.close(); print(ask('Go on'))"

    recorded = record(cli, source).stdout

    assert [event.end for event in events(cli)] == ["client-closed", "complete"]
    assert cli("replay", "run").stdout == recorded


@pytest.mark.slow
def test_speed_keeps_the_recorded_pauses(cli, upstream):
    def chunks():
        yield FRAME
        time.sleep(0.4)
        yield DONE

    upstream.answer = lambda request: stream(chunks())
    record(cli, "chat('Hi', stream=True).read()")
    impatient = agent("chat('Hi', stream=True, timeout=3).read()", "impatient.py")

    cli("replay", "run", "--", *impatient)
    assert "TimeoutError" in cli("replay", "run", "--speed", "0.01", "--", *impatient, status=1).stderr


def test_method_base_path_query_and_headers_are_forwarded(cli, upstream):
    cli.env["OPENAI_BASE_URL"] = f"{upstream.url}/team/7/v1/"
    source = "send(os.environ['OPENAI_BASE_URL'] + '/files/a%2Fb?x=1&y=%20', None, {'X-Team': 'blue'}, 'DELETE')"

    record(cli, source)

    request = upstream.requests[0]
    assert (request.method, request.path) == ("DELETE", "/team/7/v1/files/a%2Fb?x=1&y=%20")
    assert (request.headers["x-team"], request.headers["host"]) == ("blue", f"127.0.0.1:{upstream.port}")


def test_compressed_bodies_are_stored_as_text(cli, upstream):
    body = zstandard.compress(json.dumps({"model": "m", "input": "a compressed question"}).encode())
    reply = gzip.compress(b'{"output": "a compressed answer"}')
    upstream.answer = lambda request: Answer(reply, headers={"content-encoding": "gzip"})
    source = f"""
        headers = {{"content-encoding": "zstd", "accept-encoding": "gzip, br"}}
        print(send(os.environ["OPENAI_BASE_URL"] + "/responses", {body!r}, headers).read())
    """

    recorded = record(cli, source).stdout

    assert upstream.requests[0].body.data == body
    text = (cli.store / "run" / "events.jsonl").read_text()
    assert "a compressed question" in text and "a compressed answer" in text
    assert cli("replay", "run").stdout == recorded == """b'{"output": "a compressed answer"}'\n"""


@pytest.mark.slow
def test_a_redirect_within_the_upstream_stays_in_the_recording(cli, upstream):
    def answer(request):
        return {"at": "new"} if request.path == "/v1/new" else Answer(b"", 307, {"location": location})

    upstream.answer = answer
    source = "import urllib.request as r; print(r.urlopen(os.environ['OPENAI_BASE_URL'] + '/old').read())"

    for location in (f"{upstream.url}/v1/new", "/v1/new", "new"):  # noqa: B007
        upstream.requests.clear()
        recorded = record(cli, source, "--force").stdout

        assert cli("replay", "run").stdout == recorded == """b'{"at": "new"}'\n"""
        assert len(events(cli)) == len(upstream.requests) == 2


def test_a_websocket_gets_426_and_a_request_without_the_token_403(cli, upstream):
    source = """
        url = os.environ["OPENAI_BASE_URL"]
        print(send(url + "/responses", headers={"connection": "Upgrade", "upgrade": "websocket"}).status)
        print(send(url.replace(os.environ["AGENTREWIND_URL"][-32:], "0" * 32) + "/models").status)
    """

    assert record(cli, source).stdout == "426\n403\n"
    assert upstream.requests == []


@pytest.fixture
def secure(cli, upstream):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1", "provider.test").configure_cert(context)
    authority.cert_pem.write_to_path(cli.folder / "ca.pem")
    server = Upstream(context)
    cli.env |= server.env
    yield server
    server.stop()


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"])
def test_the_users_certificate_authority_is_honoured(cli, secure, variable):
    assert record(cli, "print(ask('Hi'))", env={variable: cli.folder / "ca.pem"}).stdout == "answer 1\n"


def test_an_unknown_certificate_is_refused(cli, secure):
    assert "certificate" in record(cli, OBSERVER).stderr
    assert secure.requests == []


def test_the_users_proxy_is_honoured(cli, secure):
    asked = []

    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    def tunnel_once(listener):
        client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", secure.port))
        asked.append(client.recv(65536).decode())
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with client, server:
            threading.Thread(target=copy, args=(server, client), daemon=True).start()
            copy(client, server)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=tunnel_once, args=(listener,), daemon=True).start()
        env = {
            "HTTPS_PROXY": f"http://jo:pass@127.0.0.1:{listener.getsockname()[1]}",
            "OPENAI_BASE_URL": "https://provider.test/v1",
            "SSL_CERT_FILE": cli.folder / "ca.pem",
        }

        assert record(cli, "print(ask('Hi'))", env=env).stdout == "answer 1\n"

    assert asked[0].startswith("CONNECT provider.test:443 ") and "Basic am86cGFzcw==" in asked[0]
