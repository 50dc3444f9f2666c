"""A request that the gateway refuses is never blamed on the program going round it."""

import pytest

from support.agents import record

pytestmark = pytest.mark.slow

ADDRESSES = """
    import base64, contextlib, socket
    from urllib.parse import urlsplit
    base, proxy = urlsplit(os.environ["OPENAI_BASE_URL"]), urlsplit(os.environ["HTTPS_PROXY"])
    login = base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()

    def raw(target, *headers):
        with socket.create_connection((base.hostname, base.port)) as connection:
            connection.sendall("\\r\\n".join([f"POST {target} HTTP/1.1", "host: a", *headers, "", ""]).encode())
            print(connection.recv(12).decode()[-3:])
"""
LONG, LARGE = "'x-long: ' + 'a' * (2 << 20)", "'content-length: 300000000'"


@pytest.mark.parametrize(
    "request_",
    [
        f"raw(base.path + '/chat/completions', {LONG})",
        f"raw(base.path + '/chat/completions', {LARGE})",
        f"raw(os.environ['ANTHROPIC_BASE_URL'] + '/v1/messages', {LARGE})",
        f"raw('http://127.0.0.1:{{port}}/', 'proxy-authorization: Basic ' + login, {LARGE})",
        "send(os.environ['AGENTREWIND_URL'] + '/v1/note', b'{{\"data\":' + b'[' * 300 + b']' * 300 + b'}}')",
    ],
    ids=["headers", "body", "whole url", "proxy", "depth"],
)
def test_a_request_over_a_limit_fails_the_recording(cli, upstream, request_):
    result = record(cli, f"{ADDRESSES}\n    ask('Hi')\n    {request_.format(port=upstream.port)}", status=2)

    assert "over the limit" in result.stderr and "incomplete" in result.stderr
    assert len(upstream.requests) == 1


@pytest.mark.parametrize("request_", ["raw('/v1/models')", f"raw('/v1', {LARGE})", "raw('http://127.0.0.1:{port}/')"])
def test_a_request_without_the_token_is_only_reported(cli, upstream, request_):
    result = record(cli, f"{ADDRESSES}\n    {request_.format(port=upstream.port)}")

    assert "this run's token" in result.stderr and "bypassed the gateway" not in result.stderr
    assert not upstream.requests


def test_a_client_that_shows_the_token_when_asked_is_not_reported(cli, upstream):
    source = f"raw('{upstream.url}/'); raw('{upstream.url}/', 'proxy-authorization: Basic ' + login); ask('Hi')"
    result = record(cli, f"{ADDRESSES}\n    {source}")

    assert result.stdout == "407\n200\n" and "refused" not in result.stderr
