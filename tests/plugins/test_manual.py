"""The page on plugins names everything, and a plugin made of its examples can do all that a built-in one does."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from agentrewind import conformance, plugin
from agentrewind_cli.engine.registry import Hooks
from agentrewind_cli.installed import installed
from support import surface
from support.agents import agent, events, record, stored_bytes
from support.installs import ROOT
from support.logs import write

PAGE = (ROOT / "docs/reference/plugins.md").read_text()
*EXAMPLES, EXAMPLE_TEST = re.findall(r"(?s)```python\n(.*?)```", PAGE)
PROSE = re.sub(r"(?s)```.*?```", "", PAGE)
PUBLIC = {name: getattr(module, name) for module in (plugin, conformance) for name in module.__all__}
KEY = "acme-test-key-0123456789"
TUNED = """
    body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 7, "temperature": 0.1}
    response = send(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    print(json.load(response)["choices"][0]["message"]["content"])
"""


def is_named(name, text):
    return re.search(rf"`{name}[`( ]", text)


def own_members(cls):
    """Those that it does not inherit from another public class."""
    bases = [base for base in cls.__mro__[1:] if base in PUBLIC.values()]
    inherited = {name for base in bases for owner, name in surface.python_parts("class", base) if owner == "class"}
    return {name for owner, name in surface.python_parts("class", cls) if owner == "class"} - inherited - {""}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_page_has_every_public_name_with_its_members_or_parameters(name):
    value = PUBLIC[name]
    assert is_named(name, PROSE)
    if inspect.isclass(value):
        section = re.search(rf"(?s)\n### `{name}`\n(.*?)(\n#|$)", PROSE)[1]
        assert [member for member in own_members(value) if not is_named(member, section)] == []
    elif inspect.isfunction(value):
        shown = [re.findall(r"(?:^|, )\*?(\w+)", each) for each in re.findall(rf"`{name}\((.*?)\)`", PROSE)]
        assert list(inspect.signature(value).parameters) in shown


def test_the_page_has_every_hook_and_check():
    plugins = (entry.value for entry in installed().entries())
    names = {check.name for each in plugins for check in conformance.checks(each)}
    names |= {name for name in vars(Hooks) if name.startswith("agentrewind")}
    assert [name for name in names if not is_named(name, PROSE)] == []


@pytest.fixture
def acme(cli, upstream, install):
    """Installs the examples. The upstream then also answers in their format."""
    install(acme_plugin="\n".join(EXAMPLES))
    cli.env |= {"ACME_BASE_URL": upstream.url, "ACME_API_KEY": KEY}

    def answer(request):
        if request.path.partition("?")[0] != "/acme-generate":
            return "Hello from OpenAI."
        if tool := request.body.json().get("must_use"):
            return {"invoke": [{"name": tool, "args": {"score": 0.75, "reason": "Fair."}}]}
        return {"text": "Hello from Acme.", "tokens": {"in": 1_000_000, "out": 0}}

    upstream.answer = answer


@pytest.mark.slow
def test_the_examples_pass_every_check(cli, acme, home):
    log = write(home / ".acme/first.jsonl", [{"acme": "tool", "name": "bash", "args": {"command": "rm notes.txt"}}])

    results = cli.json("plugins check", "acme", "--sample", log)["results"]

    assert {result["kind"] for result in results} == {"codec", "provider", "preset", "loader", "scorer", "command"}
    assert {result["status"] for result in results} == {"passed"}
    Path("test_acme.py").write_text(EXAMPLE_TEST)
    subprocess.run([sys.executable, "-m", "pytest", "-q", "test_acme.py"], env=os.environ | cli.env, check=True)


@pytest.mark.slow
def test_the_loader_and_the_command(cli, acme, home):
    write(home / ".acme/first.jsonl", [{"acme": "tool", "name": "bash", "args": {"command": "rm notes.txt"}}])

    assert [log["id"] for log in cli.json("logs")] == ["first"]
    assert "notes.txt" in str(cli.json("inspect", "first", "--show-rollback")[0]["rollback"])
    assert cli("count", "first").stdout == "1\n"


@pytest.mark.slow
def test_the_provider_is_a_forks_target_and_the_judge(cli, upstream, acme):
    record(cli, TUNED)

    forked = cli("fork", "run", "--step", 0, "--provider", "acme-cloud", "--model", "a1")

    sent = upstream.requests[-1]
    assert forked.stdout.startswith("Hello from Acme.\n")
    assert (sent.headers["x-acme-pass"], sent.headers.get("authorization")) == (KEY, None)
    assert (sent.body.json()["model"], sent.body.json()["options"]) == ("a1", {"budget": 7, "heat": 0.1})

    judge = "--judge", "Be polite.", "--judge-provider", "acme", "--judge-model", "a2"
    found = cli.json("search", "run", "--step", 0, "--candidate", "kind::Be kind.", *judge)

    assert (found["best"]["score"], upstream.bodies[-1]["model"]) == (0.75, "a2")
    assert KEY.encode() not in stored_bytes(cli.store)


@pytest.mark.slow
def test_the_preset_and_the_scorer_with_a_program_of_that_provider(cli, upstream, acme):
    source = """
        body = {"model": "a1", "rules": f"You are Acme. Uptime: {os.getpid()} s", "trace_id": os.getpid()}
        answer = json.load(send(os.environ["ACME_BASE_URL"] + "/acme-generate", body))
        print(answer["text"], sys.argv[1:], os.environ["ACME_TELEMETRY"], os.environ["ACME_UPDATE_CHECK"])
    """
    program = Path(agent(source, "acme")[1]).absolute()
    program.write_text(f"#!{sys.executable}\n{program.read_text()}")
    program.chmod(0o755)

    recorded = cli("record", "--id", "run", "--", program)

    assert recorded.stdout == cli("replay", "run").stdout == "Hello from Acme. ['--no-daemon'] 0 0\n"
    found = cli.json("search", "run", "--step", 0, "--candidate", "kind::Be kind.", "--scorer", "brevity")
    assert found["best"]["score"] == pytest.approx(1 / 17, abs=1e-3)


OTHER_FACTS = """
class Reseller(Acme):
    price_id = "openai"
    secret_query_keys = ("pass",)
    model_prefixes = ("acme-",)
    token_variables = ("ACME_BEARER",)
    ca_bundle_variables = ("ACME_ROOTS",)
    extra_ca_variables = ("ACME_EXTRA_CA",)

Acme = Reseller
"""


@pytest.mark.slow
def test_a_provider_states_its_prices_query_keys_and_certificate_variables(cli, upstream, acme, install):
    install(acme_plugin="\n".join([*EXAMPLES, OTHER_FACTS]))
    source = """
        send(os.environ["ACME_BASE_URL"] + "/acme-generate?pass=" + os.urandom(7).hex(), {"model": "gpt-4o"}).read()
        names = ("ACME_ROOTS", "SSL_CERT_FILE"), ("ACME_EXTRA_CA", "NODE_EXTRA_CA_CERTS")
        print(all(os.environ[ours] == os.environ[usual] for ours, usual in names))
    """
    program = agent(source)

    assert cli("record", "--id", "run", "--no-entropy", "--intercept", "acme", "--", *program).stdout == "True\n"

    assert upstream.requests[0].path.partition("=")[2] not in events(cli)[0].request.path
    cli("replay", "run")
    assert cli.json("list")[0]["usage"]["costUsd"] == 2.5


@pytest.mark.slow
def test_a_provider_claims_its_models_and_its_bearer_tokens(cli, upstream, acme, install):
    install(acme_plugin="\n".join([*EXAMPLES, OTHER_FACTS]))
    asked = {"type": "request", "data": {"model": "acme-1", "messages": [{"role": "user", "content": "Hi"}]}}
    answered = {"type": "response", "data": {"content": "Hello."}}
    trace = {"version": "1", "metadata": {}, "spans": [{"kind": "llm_call", "events": [asked, answered]}]}
    flags = "--base-url", upstream.url, "--api-key-env", "ACME_BEARER"

    cli("compare", write(Path("run.json"), trace), *flags, env={"ACME_BEARER": KEY})

    assert [(each.path, each.headers["authorization"]) for each in upstream.requests] == [
        ("/acme-generate", f"Bearer {KEY}")
    ]
