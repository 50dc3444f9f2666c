"""What a re-run can reach. Every attempt is aimed at a loopback server of the test's, or ends at the guard."""

import shutil
import socket
import subprocess
import sys
import tempfile

import pytest

from agentrewind_cli.gateway.proxy import hosts, listeners
from support.agents import agent, node_agent, replay_report
from support.servers import Greeter, free_port

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")

EVERY_WAY = """
    import asyncio, socket
    port = int(sys.argv[1])

    def talk(connection):
        connection.sendall(b"hello\\n")
        return connection.recv(99).decode().strip()

    def plain(address):
        connection = socket.socket()
        connection.connect(address)
        return talk(connection)

    def by_number():
        connection = socket.socket()
        return connection.connect_ex(("127.0.0.1", port)) or talk(connection)

    async def by_loop():
        reader, writer = await asyncio.open_connection("localhost", port)
        writer.write(b"hello\\n")
        return (await reader.readline()).decode().strip()

    by_host = [lambda host=host: plain((host, port)) for host in ("127.0.0.1", "localhost")]
    for way in (*by_host, lambda: asyncio.run(by_loop()), by_number):
        try:
            print(way())
        except OSError as error:
            print(error)
"""
OWN_SERVER = """
    import subprocess, urllib.error, urllib.request
    server = f"import runpy, time; time.sleep(0.2); runpy.run_module('http.server', run_name='__main__')"
    child = subprocess.Popen([sys.executable, "-c", server, "-b", "127.0.0.1", sys.argv[1]], stdout=subprocess.DEVNULL)
    while True:
        try:
            print(urllib.request.urlopen(f"http://localhost:{sys.argv[1]}/").status)
            break
        except urllib.error.URLError as error:
            assert isinstance(error.reason, ConnectionRefusedError), error
            time.sleep(0.02)
    child.kill()
"""


@pytest.fixture
def rerun(cli, arw, level):
    """Runs a command in place of an empty recording's."""
    arw("record", "--id", "run", "--no-entropy", "--", "true")
    return lambda *args, **options: replay_report(cli, "--isolation", level, *args, **options)


def test_plain_sockets_are_refused_with_the_way_out(rerun):
    with Greeter() as server:
        result = rerun("--", *agent(EVERY_WAY), server.port)

    assert server.visits == 0 and result.stdout.count(f"--allow-host localhost:{server.port} permits it") >= 2
    assert {each["address"] for each in result.report["blocked"]} == {
        f"{host}:{server.port}" for host in ("localhost", "127.0.0.1")
    }


@pytest.mark.slow
@pytest.mark.parametrize("allowed", ["localhost", "127.0.0.1:{port}"])
def test_an_allowed_server_is_reached(rerun, allowed):
    with Greeter() as server:
        result = rerun("--allow-host", allowed.format(port=server.port), "--", *agent(EVERY_WAY), server.port)

    assert (result.stdout, result.report["blocked"]) == ("hello\n" * 4, [])


@pytest.mark.slow
def test_a_server_of_the_runs_own_is_waited_for_and_not_captured(cli, level):
    recorded = cli("record", "--id", "run", "--", *agent(OWN_SERVER), free_port())
    replayed = replay_report(cli, "--isolation", level)

    assert recorded.stdout == replayed.stdout == "200\n"
    assert (replayed.report["served"], replayed.report["blocked"]) == (0, [])


@pytest.mark.slow
@needs_curl
def test_curl_reaches_a_daemon_of_the_runs_own_and_no_other_server(rerun, service):
    port = free_port()
    script = f"""
        (env -i {sys.executable} -m http.server -b 127.0.0.1 {port} >/dev/null 2>&1 & echo $! > pid)
        until curl -so /dev/null localhost:{port}; do sleep 0.05; done
        kill $(cat pid)
        curl -s -d order=7 {service.url}/refunds
    """

    result = rerun("--", "sh", "-c", script)

    assert f"--allow-host 127.0.0.1:{service.port}" in result.stdout and service.requests == []
    assert len(result.report["blocked"]) == 1


@pytest.mark.slow
@needs_curl
def test_an_allowed_server_is_reached_without_a_shim(rerun, service):
    script = f"curl -s {service.url}/a; curl -s --noproxy '*' {service.url}/b"

    rerun("--allow-host", f"localhost:{service.port}", "--", "sh", "-c", script)

    assert [request.path for request in service.requests] == ["/a", "/b"]


@pytest.mark.slow
def test_names_datagrams_and_unix_sockets(rerun):
    source = """
        import socket
        sys.addaudithook(lambda event, args: event == "socket.getaddrinfo" and "test" in args[0] and os._exit(9))
        own = socket.socket(socket.AF_UNIX)
        own.bind("own.sock")
        own.listen()
        for way in (
            lambda: socket.create_connection(("db.example.test", 5432)),
            lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"metric", ("127.0.0.1", int(sys.argv[1]))),
            lambda: socket.socket(socket.AF_UNIX).connect(sys.argv[2]),
            lambda: print(socket.socket(socket.AF_UNIX).connect_ex("own.sock")),
        ):
            try:
                way()
            except ConnectionRefusedError as error:
                print(error)
    """
    with (
        tempfile.TemporaryDirectory() as folder,
        Greeter(path := f"{folder}/s", family=socket.AF_UNIX) as server,
        socket.socket(type=socket.SOCK_DGRAM) as metrics,
    ):
        metrics.bind(("127.0.0.1", 0))
        result = rerun("--", *agent(source), metrics.getsockname()[1], path)
        with pytest.raises(BlockingIOError):
            metrics.recv(9, socket.MSG_DONTWAIT)

    assert "--allow-host db.example.test:5432" in result.stdout and f"--allow-host {path}" in result.stdout
    assert result.stdout.endswith("\n0\n") and server.visits == 0


@pytest.mark.slow
@needs_node
def test_node_reaches_its_own_server_and_an_allowed_one(rerun, service):
    source = """
        const get = (url) => fetch(url).then((answer) => answer.status, (error) => error.cause.message);
        const own = require("http").createServer((_, answer) => answer.end()).listen(0, async () => {
          const urls = [`http://localhost:${own.address().port}`, ...process.argv.slice(2)];
          for (const url of urls) console.log(await get(url));
          process.exit();
        });
    """
    with Greeter() as other:
        urls = [service.url, f"http://localhost:{other.port}"]
        result = rerun("--allow-host", f"localhost:{service.port}", "--", *node_agent(source), *urls)

    assert result.stdout.startswith("200\n200\nagentrewind refused") and other.visits == 0


@pytest.mark.parametrize(
    ("word", "allowed", "refused"),
    [
        ("db.test", ("db.test", 1), ("a.db.test", 1)),
        ("DB.test:5432", ("db.test", 5432), ("db.test", 1)),
        ("*.db.test", ("a.db.test", 1), ("adb.test", 1)),
        ("127.0.0.1:80", ("localhost", 80), ("127.0.0.2", 80)),
        ("::1", ("127.0.0.1", 80), ("db.test", 80)),
        ("http://db.test:81/path", ("db.test", 81), ("db.test", 80)),
    ],
)
def test_ways_to_allow_a_host(word, allowed, refused):
    patterns = hosts.allowed_patterns([word])

    assert hosts.is_allowed(*allowed, patterns) and not hosts.is_allowed(*refused, patterns)


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("lsof") and shutil.which("ps")), reason="lsof or ps is not installed")
def test_owners_are_found_on_a_system_without_proc(monkeypatch):
    monkeypatch.setattr(listeners, "_has_proc", lambda: False)
    owners = listeners.Owners(listeners.time.time(), b"token", is_the_program=False)
    source = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1], flush=True); input()"

    with Greeter() as other, subprocess.Popen([sys.executable, "-c", source], stdin=-1, stdout=-1) as child:
        ports = [int(child.stdout.readline()), other.port, free_port()]
        holders = [owners.of_port(["127.0.0.1"], port) for port in ports]
        child.kill()

    assert holders == ["run", "other", "nobody"]


@pytest.mark.slow
def test_an_allowed_host_is_reached_through_the_users_proxy(rerun, network):
    source = """
        import urllib.request
        for host in ("api.example.test", "other.test"):
            try:
                print(urllib.request.urlopen(f"https://{host}/").status)
            except OSError as error:
                print(error)
    """

    result = rerun("--allow-host", "*.example.test", "--", *agent(source))

    assert result.stdout.startswith("200\n") and "--allow-host other.test:443" in result.stdout
    assert network.reached == ["api.example.test:443"]
