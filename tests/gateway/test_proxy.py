"""What the proxy decrypts, tunnels and refuses. Each host is a name for a server on loopback."""

import base64
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import trustme

from agentrewind_cli.errors import RewindError
from agentrewind_cli.gateway.proxy import hosts
from agentrewind_cli.installed import installed
from agentrewind_cli.run import proxy_variables
from support.agents import agent, events, meta, replay_report, stored_bytes
from support.network import tls_upstream
from support.upstream import Answer, Upstream

FETCH = """
    import ssl, urllib.request
    for url in sys.argv[1:]:
        try:
            print(urllib.request.urlopen(url).read().decode())
        except OSError as error:
            print("failed:", error)
"""
TUNNEL = """
    import base64, http.client, ssl, urllib.parse
    proxy = urllib.parse.urlsplit(os.environ["HTTPS_PROXY"])

    def tunnel(host, password=proxy.password, context=None):
        connection = http.client.HTTPSConnection(proxy.hostname, proxy.port, context=context)
        credentials = base64.b64encode(f"{proxy.username}:{password}".encode()).decode()
        connection.set_tunnel(host, 443, {"Proxy-Authorization": "Basic " + credentials} if password else {})
        connection.connect()
        return connection
"""
needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")


def fetch(cli, flags, *urls, **options):
    return cli("record", "--id", "run", *flags, "--", *agent(FETCH), *urls, **options)


def test_only_a_listed_host_is_decrypted(cli, network):
    source = f"""{TUNNEL}
    strict = ssl.create_default_context()
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    for host in "api.example.test", "other.example.test":
        connection = tunnel(host, context=strict)
        print(dict(field for (field,) in connection.sock.getpeercert()["issuer"]))
        connection.request("GET", "/private?q=1")
        connection.getresponse().read()
    """

    ours, theirs = cli(
        "record", "--id", "run", "--intercept", "api.example.test", "--", *agent(source)
    ).stdout.splitlines()

    assert "agentrewind run" in ours and "the test" in theirs
    assert [(call.kind, call.request.route, call.request.path) for call in events(cli)] == [
        ("http", "api.example.test", "/private?q=1")
    ]
    assert network.reached == ["api.example.test:443", "other.example.test:443"]
    assert all(base64.b64encode(b"me:proxy-password").decode() in head for head in network.connects)


@pytest.mark.parametrize("fault", ["unknown authority", "another host's"])
def test_an_upstream_with_a_bad_certificate_is_refused(cli, network, fault):
    network.upstream.stop()
    is_forged = fault == "unknown authority"
    network.upstream = tls_upstream(trustme.CA()) if is_forged else tls_upstream(network.authority, ["else.test"])

    result = fetch(cli, ["--intercept", "*.example.test"], "https://api.example.test/")

    assert result.stdout.startswith("failed") and "its certificate is not trusted" in result.stderr
    assert network.upstream.requests == [] and [call.end for call in events(cli)] == ["unreachable"]


def test_the_proxy_needs_the_token(cli, network):
    source = f"""{TUNNEL}
    for host in "api.example.test", "other.example.test":
        for password in None, "0" * 32:
            try:
                tunnel(host, password)
            except OSError as error:
                print("407" in str(error))
    """

    result = cli("record", "--intercept", "api.example.test", "--", *agent(source))

    assert result.stdout.split() == ["True"] * 4 and network.reached == []


def test_no_key_is_left_and_the_usual_roots_stay(cli, network, home):
    own = cli.folder / "with-key.pem"
    network.authority.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path(own)
    source = """
        import pathlib, urllib.request
        urllib.request.urlopen("https://api.example.test/")
        folder = pathlib.Path(os.environ["SSL_CERT_FILE"]).parent
        texts = {path.name: path.read_text() for path in folder.iterdir()}
        json.dump([str(folder), texts], open("seen.json", "w"))
    """

    cli("record", "--intercept", "api.example.test", "--", *agent(source), env={"CURL_CA_BUNDLE": own})

    folder, texts = json.loads(Path("seen.json").read_text())
    assert all(network.roots.read_text().strip() in text and "PRIVATE KEY" not in text for text in texts.values())
    assert texts["roots.pem"].count("BEGIN CERTIFICATE") > 50 and not Path(folder).exists()
    assert b"-----BEGIN" not in stored_bytes(cli.store) + stored_bytes(home)


def test_a_program_that_does_not_trust_the_run_is_told_why(cli, network):
    source = f"""{TUNNEL}
    try:
        tunnel("api.example.test", context=ssl.create_default_context(cafile={str(network.roots)!r}))
    except ssl.SSLError:
        time.sleep(0.2)
    """

    result = cli("record", "--intercept", "api.example.test", "--", *agent(source))

    assert "broke off TLS with the intercepted api.example.test" in result.stderr


@pytest.mark.parametrize("secure", [True, False])
def test_a_loopback_host_on_its_own_port_beside_the_base_url(cli, network, upstream, secure):
    server, other = network.upstream if secure else Upstream(), Upstream()
    env = {"HTTPS_PROXY": None, "HTTP_PROXY": None, "NO_PROXY": "localhost,127.0.0.1"}
    command = [*agent("    ask('Hi')" + FETCH), f"{server.url}/search?q=1"]
    flags = ["--id", "run", "--intercept", f"127.0.0.1:{server.port}"]

    recorded = cli("record", *flags, "--", *command, f"{other.url}/unlisted", env=env)
    server.stop()
    other.stop()
    replayed = replay_report(cli, env=env)

    assert [call.request.route for call in events(cli)] == [
        "openai",
        f"127.0.0.1:{server.port}",
        f"127.0.0.1:{other.port}",
    ]
    assert recorded.stdout == replayed.stdout == '{"text": "answer 1"}\n' * 2
    assert [request.path for request in other.requests] == ["/unlisted"]


def test_a_changed_request_is_drift_and_other_hosts_stay_refused(cli, network):
    Path("agentrewind.toml").write_text('[record]\nintercept = ["api.example.test"]')
    fetch(cli, [], "https://api.example.test/search?q=1")
    Path("agentrewind.toml").unlink()
    urls = ["https://api.example.test/search?q=2", "https://other.example.test/"]

    report = replay_report(cli, "--", *agent(FETCH), *urls, status=3).report

    assert [difference["path"] for difference in report["drifts"][0]["differences"]] == ["query.q[0]"]
    assert report["blocked"] == [{"address": "other.example.test:443", "attempts": 1}]
    assert len(network.upstream.requests) == 1


def test_going_live_from_a_session_needs_no_flag_even_if_it_is_foreign(cli, network):
    fetch(cli, ["--intercept", "api.example.test"], "https://api.example.test/1")
    cli("pack", "run", "run.tar.zst")
    urls = ["https://api.example.test/1", "https://api.example.test/2"]

    result = replay_report(cli, "--drift", "passthrough", "--", *agent(FETCH), *urls, id="run.tar.zst")

    child = Path(result.report["child"]).name
    assert [call.provenance for call in events(cli, child)] == ["recorded", "live"]
    assert [request.path for request in network.upstream.requests] == ["/1", "/2"]
    assert meta(cli, child)["intercept"] == ["api.example.test"]


@pytest.mark.parametrize(
    ("name", "base", "path"), [("openrouter", "/v1", "/v1/models"), ("openrouter.ai", "", "/api/v1/models")]
)
def test_upstream_redirects_an_intercepted_host(cli, network, upstream, name, base, path):
    flags = ["--intercept", "providers", "--upstream", f"{name}={upstream.url}{base}"]

    fetch(cli, flags, "https://openrouter.ai/api/v1/models")

    assert ([request.path for request in upstream.requests], network.reached) == ([path], [])


def test_a_base_url_variable_does_not_redirect_a_hard_coded_call(cli, network, upstream):
    fetch(cli, ["--intercept", "openai"], "https://api.openai.com/v1/models")

    assert (upstream.requests, network.reached) == ([], ["api.openai.com:443"])


def test_a_partial_recording_is_never_silent(cli, network, upstream):
    command = agent("    ask('Hi')" + FETCH)

    result = cli("record", "--", *command, "https://api.groq.com/", "https://other.example.test/")

    assert "1 model call" in result.stderr and "record --intercept api.groq.com -- " in result.stderr
    assert result.stdout.count("answer") == 2 and "example.test" not in result.stderr.partition(" -- ")[0]


def test_an_empty_recording_names_the_hosts_that_were_reached(cli, network):
    result = fetch(cli, [], "https://llm.example.test/", "https://forbidden.example.test/")

    assert "It connected to llm.example.test" in result.stderr and "403 Not through this proxy" in result.stdout


@needs_curl
def test_a_tunnel_carries_large_bodies_whole_and_reports_a_dead_host(cli, network):
    data = bytes(range(256)) * 40_000
    Path("sent").write_bytes(data)
    network.upstream.answer = lambda request: Answer(request.body.data[::-1])
    dead = Upstream()
    dead.stop()
    port = network.upstream.port
    script = f"curl -sS --data-binary @sent https://localhost:{port}/ -o got; curl -sS https://localhost:{dead.port}/"
    env = {"HTTPS_PROXY": None, "HTTP_PROXY": None}

    result = cli("record", "--", "env", "NO_PROXY=", "no_proxy=", "sh", "-c", script, env=env, status=56)

    assert Path("got").read_bytes() == data[::-1] and "502" in result.stderr


def test_a_client_that_hands_its_proxy_a_whole_https_request(cli, network):
    source = f"""{TUNNEL}
    for host in "api.example.test", "other.example.test":
        connection = http.client.HTTPConnection(proxy.hostname, proxy.port)
        credentials = base64.b64encode(f"x:{{proxy.password}}".encode()).decode()
        connection.request("GET", f"https://{{host}}?q=1", headers={{"Proxy-Authorization": "Basic " + credentials}})
        print(json.load(connection.getresponse())["text"])
    """

    result = cli("record", "--id", "run", "--intercept", "api.example.test", "--", *agent(source))

    assert result.stdout == "answer 1\nanswer 2\n" and [call.request.path for call in events(cli)] == ["/?q=1"]
    assert [request.path for request in network.upstream.requests] == ["/?q=1"] * 2


@needs_curl
def test_serve_intercepts_too(cli, network):
    def served(*flags):
        with cli.start("serve", "--json", *flags) as server:
            exported = json.loads("".join(iter(server.stdout.readline, "}\n")) + "}")["variables"]
            env = {name: value for name, value in exported.items() if value is not None}
            result = subprocess.run([shutil.which("curl"), "-sS", "https://api.example.test/"], env=env, stdout=-1)
            server.terminate()
            server.communicate()
        return server.returncode, result.stdout

    recorded = served("--record", "--id", "run", "--intercept", "api.example.test")
    network.stop()

    assert recorded == served("--replay", "run") == (0, b'{"text": "answer 1"}')


def test_what_each_mode_imports(cli, network):
    def imported(*args):
        main = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import agentrewind_cli.__main__"
        result = subprocess.run([sys.executable, "-c", main, *args], env=cli._environment({}), capture_output=True)
        assert result.returncode == 0, result.stderr
        return set(result.stdout.decode().split())

    fetch(cli, ["--intercept", "api.example.test"], "https://api.example.test/")
    replay, plain = imported("replay", "run"), imported("record", "--", "true")

    assert "agentrewind_cli.gateway.proxy.authority" in replay and "cryptography.x509" not in plain
    assert "agentrewind_cli.gateway.relay" not in replay


@pytest.mark.parametrize(
    ("word", "pattern"),
    [
        ("API.Example.test.", "api.example.test"),
        ("https://api.example.test/v1", "api.example.test"),
        ("http://localhost:11434/v1", "localhost:11434"),
        ("[::1]:8443", "[::1]:8443"),
        ("openrouter", "openrouter.ai"),
    ],
)
def test_ways_to_name_a_host(word, pattern):
    assert hosts.expand([word], installed().providers) == [pattern]


@pytest.mark.parametrize("word", ["", "a b", "a,b", "a/b", "a:0", "a:70000", "ftp://a", "a\n", "a\0"])
def test_what_is_not_a_host(word):
    with pytest.raises(RewindError, match="not a host"):
        hosts.expand([word], {})


def test_bad_input_leaves_no_session(cli):
    bad_host = cli("record", "--intercept", "two words", "--", "true", status=2)
    socks = cli("record", "--intercept", "a.test", "--", "true", env={"ALL_PROXY": "socks5://127.0.0.1:9"}, status=2)

    assert "api.example.com" in bad_host.stderr and "socks5 proxy" in socks.stderr and not cli.store.exists()


@pytest.mark.parametrize("environ", [{"ALL_PROXY": "socks5://127.0.0.1:9"}, {"no_proxy": "*"}])
def test_a_plain_recording_stays_out_of_a_path_that_it_cannot_follow(environ):
    assert proxy_variables.watching("http://gateway", environ) == {}


def test_exemptions_are_kept_unless_they_cover_an_intercepted_host():
    environ = {"NO_PROXY": ".example.test, 10.0.0.0/8,ample.test,*"}

    result = proxy_variables.intercepting("http://gateway", ["api.example.test", "localhost:1"], environ)

    assert result["no_proxy"] == result["NO_PROXY"] == "10.0.0.0/8,ample.test,127.0.0.1"


CHAT = """
    import urllib.request
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi"}]}).encode()
    print(json.load(urllib.request.urlopen(sys.argv[1] + "/chat/completions", body))["choices"])
"""


def record_chat(cli, base_url):
    cli("record", "--id", "run", "--intercept", "providers", "--", *agent(CHAT), base_url)
    cli("pack", "run", "run.tar.zst")


@pytest.mark.slow
def test_fork_and_verify_need_no_flag(cli, network, upstream):
    record_chat(cli, "https://api.groq.com/openai/v1")

    cli("verify")
    cli("fork", "run.tar.zst", "--trust", "--step", 0, "--system", "New")
    cli("fork", "run", "--step", 0, "--base-url", f"{upstream.url}/v1")
    Path("agent.py").write_text(Path("agent.py").read_text().replace("Hi", "Changed"))
    cli("verify", "run", "--update")

    assert [body["messages"][0]["content"] for body in network.upstream.bodies] == ["Hi", "New", "Changed"]
    assert [request.path for request in upstream.requests] == ["/v1/chat/completions"]
    assert events(cli)[0].request.route == "api.groq.com"


@pytest.mark.parametrize(
    ("base_url", "variable", "is_default"),
    [("https://api.openai.com/v1", "OPENAI_API_KEY", True), ("https://api.groq.com/v1", "COMPATIBLE_API_KEY", False)],
)
@pytest.mark.slow
def test_a_foreign_session_sends_a_key_only_to_a_providers_default_host(cli, network, base_url, variable, is_default):
    record_chat(cli, base_url)
    options = {"env": {variable: "key-0123456789"}}

    cli("fork", "run", "--step", 0, "--no-run", **options)
    cli("fork", "run.tar.zst", "--step", 0, "--no-run", status=0 if is_default else 2, **options)

    sent = [request.headers.get("authorization") for request in network.upstream.requests[1:]]
    assert sent == ["Bearer key-0123456789"] * (1 + is_default)
