"""Plain HTTP to servers on this machine, which a recording captures with no flag."""

import http.server
import json
import shutil
import threading

import pytest

from support.agents import agent, events, node_agent, record, replay_report, stored_bytes
from support.servers import Greeter, free_port
from support.upstream import Answer, stream

KEY = "made-up-4f9c2e7a1b8d4c6e9a3f"
LOCAL_AGENT = """
    body = {"model": "qwen3", "messages": [{"role": "user", "content": "Refund?"}]}
    print(json.load(send(sys.argv[1] + "/v1/chat/completions", body))["choices"][0]["message"]["content"])
    headers = {"authorization": "Bearer " + os.environ["SHOP_API_KEY"]}
    print(send(sys.argv[1] + "/refunds", {"order": 7}, headers).read())
    print(os.environ["SHOP_API_KEY"], file=sys.stderr)
"""


@pytest.mark.slow
def test_a_local_model_and_a_service_replay_while_they_are_off(cli, level, service):
    cli.env["SHOP_API_KEY"] = KEY
    recorded = cli("record", "--id", "run", "--", *agent(LOCAL_AGENT), f"http://localhost:{service.port}")
    service.stop()

    replayed = replay_report(cli, "--isolation", level)

    steps = [(event.kind, event.request.route) for event in events(cli) if event.numbered]
    assert steps == [(kind, f"localhost:{service.port}") for kind in ("model_call", "http")]
    assert replayed.stdout == recorded.stdout and "Forgiven" not in replayed.stderr
    assert (KEY in replayed.stderr) == (level == "sandbox") and KEY.encode() not in stored_bytes(cli.store)


@pytest.mark.slow
def test_an_allowed_service_keeps_its_key_and_gets_what_is_not_recorded(cli, service):
    cli.env["SHOP_API_KEY"] = KEY
    cli("record", "--id", "run", "--", *agent(LOCAL_AGENT), service.url)
    agent(LOCAL_AGENT + "    send(sys.argv[1] + '/new').read()")

    replayed = replay_report(cli, "--isolation", "copy", "--allow-host", "localhost")

    assert KEY in replayed.stderr and [request.path for request in service.requests[2:]] == ["/new"]


def test_other_protocols_and_closed_ports_are_as_they_were(cli, network):
    source = """
        import socket, ssl
        mail, cache, closed, secure = map(int, sys.argv[1:])
        for port, line in [(mail, b""), (cache, b"GET /key\\r\\n"), (cache, b"*1\\r\\n")]:
            connection = socket.create_connection(("localhost", port))
            connection.sendall(line)
            print(connection.recv(99), connection.getpeername()[1] == port)
        print(socket.socket().connect_ex(("127.0.0.1", closed)) != 0)
        tls = ssl.create_default_context().wrap_socket(socket.socket(), server_hostname="localhost")
        tls.connect(("127.0.0.1", secure))
        print(tls.getpeercert()["issuer"][0][0][1])
    """
    with Greeter(greeting=b"220") as mail, Greeter() as cache:
        result = cli(
            "record", "--id", "run", "--", *agent(source), mail.port, cache.port, free_port(), network.upstream.port
        )

    assert result.stdout == "b'220' True\nb'GET /key\\r\\n' True\nb'*1\\r\\n' True\nTrue\nthe test\n"
    assert (mail.visits, cache.visits, events(cli)) == (1, 2, [])


@pytest.mark.slow
def test_keep_alive_streams_uploads_and_upgrades(cli, service):
    source = """
        import http.client
        link = http.client.HTTPConnection(sys.argv[1])
        link.request("GET", "/events", headers={"host": "shop.localhost"})
        answer = link.getresponse()
        print(answer.read(5))
        open("seen", "w").close()
        print(answer.read())
        link.request("PUT", "/upload", iter([b"x" * 99999] * 3))
        print(link.getresponse().read())
        link.request("GET", "/socket", headers={"upgrade": "websocket", "connection": "upgrade"})
        print(link.getresponse().read())
    """

    def chunks():
        yield b"first"
        while not (cli.folder / "seen").exists():
            threading.Event().wait(0.01)
        yield b"last"

    service.answer = lambda request: (
        stream(chunks()) if request.path == "/events" else Answer(b"%d" % len(request.body.data))
    )

    result = cli("record", "--id", "run", "--", *agent(source), f"127.0.0.1:{service.port}")

    assert result.stdout == "b'first'\nb'last'\nb'299997'\nb'0'\n"
    assert (service.requests[0].headers["host"], service.requests[2].headers["upgrade"]) == (
        "shop.localhost",
        "websocket",
    )
    assert [event.request.path for event in events(cli)] == ["/events", "/upload"]


@pytest.mark.slow
def test_a_server_that_takes_one_client_and_hangs_up(cli):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nplain")

    source = """
        import socket
        connection = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
        connection.sendall(b"GET / HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n")
        print(connection.makefile("rb").read().partition(b"\\r\\n\\r\\n")[2])
    """
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        recorded = cli("record", "--id", "run", "--", *agent(source), server.server_port)

    assert recorded.stdout == replay_report(cli).stdout == "b'plain'\n"


@pytest.mark.slow
@pytest.mark.parametrize("client", ["node", "curl"])
def test_other_clients(cli, level, service, client):
    if not shutil.which(client):
        pytest.skip(f"{client} is not installed")
    url, closed = f"http://localhost:{service.port}", f"http://127.0.0.1:{free_port()}"
    source = f"""
        fetch("{url}/refunds", {{ method: "POST", body: "7" }}).then(async (answer) => {{
          console.log(await answer.text(), await fetch("{closed}").catch((error) => error.cause.code));
          require("http").get("{service.url}/orders", (answer) => answer.pipe(process.stdout));
        }});
    """
    script = (
        f"curl -s -d 7 {url}/refunds; curl -s {closed}; [ $? = 7 ] || echo changed >&2; curl -s {service.url}/orders"
    )

    recorded = cli("record", "--id", "run", "--", *(node_agent(source) if client == "node" else ["sh", "-c", script]))
    replayed = replay_report(cli, "--isolation", level)

    assert replayed.stdout == recorded.stdout and "answer 2" in recorded.stdout and "changed" not in recorded.stderr
    assert (len(service.requests), replayed.report["served"], replayed.report["blocked"]) == (2, 2, [])


FORKED = """
    shop = sys.argv[1]
    token = json.load(send(shop + "/token", b"grant_type=client_credentials"))["text"]
    send(shop + "/before", {}).read()
    answer = ask("Refund?")
    body = {"model": "qwen3", "messages": [{"role": "user", "content": answer}]}
    for path, body in [("/api/chat", body), ("/orders", None), ("/refunds", {"id": 7}), ("/notes", {"text": answer})]:
        print(path, send(shop + path, body).status)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("tool_miss", "sent"), [("error", []), ("stub", []), ("live", ["/notes"])])
def test_a_fork_sends_only_what_is_harmless(cli, level, upstream, service, tool_miss, sent):
    cli("record", "--id", "run", "--", *agent(FORKED), service.url)
    service.requests.clear()

    status = 3 if tool_miss == "error" else 0
    result = cli("fork", "run", "--step", 2, "--isolation", level, "--tool-miss", tool_miss, status=status)

    assert [request.path for request in service.requests] == ["/token", "/api/chat", "/orders", *sent]
    assert "/refunds 200" in result.stdout


@pytest.mark.slow
def test_a_local_model_is_forked_with_another_name(cli, level, service):
    cli.env["SHOP_API_KEY"] = KEY
    cli("record", "--id", "run", "--", *agent(LOCAL_AGENT), service.url)

    cli("fork", "run", "--step", 0, "--model", "llama", "--id", "child", "--isolation", level)
    service.stop()

    assert [body["model"] for body in service.bodies[2:]] == ["llama"]
    assert replay_report(cli, "--isolation", level, id="child").report["served"] == 2


@pytest.mark.slow
def test_a_passthrough_is_guarded_until_it_goes_live(cli, level, upstream):
    source = """
        import socket
        for text in ("Hi", os.environ.get("WORD", "Old"), "Bye"):
            connection = socket.socket()
            if not connection.connect_ex(("127.0.0.1", int(sys.argv[1]))):
                connection.sendall(text.encode() + b"\\n")
                print(connection.recv(99))
            ask(text)
    """
    with Greeter() as server:
        cli("record", "--id", "run", "--", *agent(source), server.port)
        result = cli("replay", "run", "--isolation", level, "--drift", "passthrough", env={"WORD": "New"})

    assert result.stdout == "b'Bye\\n'\n"


@pytest.mark.slow
def test_a_provider_whose_plugin_is_gone_is_not_reached(cli, level, upstream):
    source = "print(send(os.environ['OWN_BASE_URL'] + '/chat', {}).status)"
    record(
        cli,
        "os.environ['OWN_BASE_URL'] = os.environ['AGENTREWIND_URL'] + '/own'\n" + source,
        "--upstream",
        f"own={upstream.url}",
    )

    result = replay_report(
        cli, "--isolation", level, "--", *agent(source), env={"OWN_BASE_URL": upstream.url}, status=3
    )

    assert len(upstream.requests) == 1 and json.dumps(upstream.url.removeprefix("http://")) in json.dumps(
        result.report["blocked"]
    )
