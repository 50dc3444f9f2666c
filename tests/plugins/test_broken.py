"""A broken plugin is named, and stops no work that does not need it."""

import shutil
from pathlib import Path

import pytest

from agentrewind.plugin import Body, Codec, Loader, Preset, Provider, Request, RewindError, Scorer, hookimpl
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.run import unwrapped
from agentrewind_cli.store.reader import StoredSession
from agentrewind_plugins.codecs.chat import ChatCodec
from support.agents import agent, record
from support.log_formats import write_run
from support.logs import write

HOOK = "from agentrewind.plugin import *\n@hookimpl\ndef agentrewind_{}():\n    {}\n"
BROKEN = {
    "no_import": "import missing_module",
    "exits": "raise SystemExit(1)",
    "no_hook": "def agentrewind_codecs(): ...",
    "misspelt": HOOK.format("codec", "return []"),
    "argument": HOOK.format("codecs", "return []").replace("()", "(unknown)"),
    "raises": HOOK.format("loaders", "raise ValueError('boom')"),
    "wrong_type": HOOK.format("codecs", "return ['text']"),
    "no_command": HOOK.format("commands", "return [ToolSpec(name='hello')]"),
}
EVERY_METHOD = """
from agentrewind.plugin import *

def fail(*arguments, **options):
    {}

def broken(base, **members):
    methods = [name for name, value in vars(base).items() if callable(value)]
    return [type("Broken", (base,), dict.fromkeys(methods, fail) | members)()]

agentrewind_codecs = hookimpl(lambda: broken(Codec, name="bad-codec", priority=99{}))
agentrewind_providers = hookimpl(lambda: broken(Provider, name="bad-provider", url_variables={{"BAD_URL": ""}}))
agentrewind_presets = hookimpl(lambda: broken(Preset, name="bad-preset", programs=("python",)))
agentrewind_loaders = hookimpl(lambda: broken(Loader, name="bad-loader"))
agentrewind_scorers = hookimpl(lambda: broken(Scorer, name="bad-scorer"))
"""


def registry_of(kind, *values, said=None):
    registry = Registry((said if said is not None else []).append)
    registry.add("acme", type("Plugin", (), {f"agentrewind_{kind}s": staticmethod(hookimpl(lambda: values))}))
    return registry


@pytest.mark.slow
def test_plugins_that_cannot_be_loaded_are_named_with_their_traceback(cli, upstream, install):
    install(**BROKEN)
    listed = cli.json("plugins")
    assert {(row["name"], row["distribution"]) for row in listed if row["error"]} == {(n, "acme") for n in BROKEN}
    assert {"name": "claude", "kind": "loader", "distribution": "agentrewind-cli", "error": None} in listed
    report = cli.json("plugins check", "acme", "vcr", status=1)
    assert {result["name"] for result in report["results"] if result["status"] == "failed"} == set(BROKEN)
    assert 'raises.py", line 4, in agentrewind_loaders' in cli("plugins", "check", "raises", status=1).stdout
    recorded = record(cli, "print(ask('hi'))")
    assert recorded.stdout == "answer 1\n" and "'no_import' is broken" in recorded.stderr
    assert "rm notes.txt" in cli("inspect", write_run("claude", Path("run.jsonl"))).stdout


@pytest.mark.parametrize("fault", ["raise ValueError('boom')", "raise SystemExit(9)"])
@pytest.mark.slow
def test_plugins_whose_methods_all_fail_stop_only_their_own_work(cli, upstream, install, claude, fault):
    install(bad=EVERY_METHOD.format(fault, ""))
    claude("other", "Fix the cart")

    recorded = record(cli, "print(ask('hi'), ask('ho'), os.environ.get('BAD_URL'))")

    assert recorded.stdout == cli("replay", "run").stdout == "answer 1 answer 2 None\n"
    assert [recorded.stderr.count(f"'bad-{kind}' is broken") for kind in ("codec", "provider", "preset")] == [1, 1, 2]
    assert [log["id"] for log in cli.json("logs")] == ["other"]
    assert "Fix the cart" in cli("inspect", "other").stdout
    cli("fork", "run", "--step", 1, "--system", "Be kind.")
    call = "send(os.environ['AGENTREWIND_URL'] + '/bad-provider/x', {})"
    failed = record(cli, call, "--upstream", f"bad-provider={upstream.url}", id="own", status=None)
    assert "'bad-provider' is broken: its `url` failed" in failed.stderr
    assert 'bad.py", line 5, in fail' in cli("plugins", "check", "acme", status=1).stdout


@pytest.mark.parametrize("fault", ["raise ValueError('boom')", "return 7"])
@pytest.mark.slow
def test_a_call_that_a_broken_codec_claims_is_still_recorded_and_replayed(cli, upstream, install, fault):
    install(bad=EVERY_METHOD.format(fault, ", recognises=lambda self, request: True"))

    recorded = record(cli, "print(ask('hi')); chat('ho', stream=True).read()")

    assert recorded.stdout == cli("replay", "run").stdout == "answer 1\n"
    assert "bad-codec codec cannot read" in cli("inspect", "run").stdout
    assert "'bad-codec' is broken: its `read_response`" in cli("stats", "run").stderr
    assert "'bad-codec' is broken" in cli("fork", "run", "--step", 0, "--system", "Be kind.", status=2).stderr


@pytest.mark.slow
def test_a_command_that_fails_is_named_and_its_usage_errors_are_clicks(cli, install):
    command = "click.command('crash')(click.argument('n', type=int)(lambda n: 1 // n if n < 9 else fail('Too big.')))"
    fail = "import click\ndef fail(message): raise click.UsageError(message)\n"
    install(bad=fail + HOOK.format("commands", f"return [{command}]"))

    assert "'crash' is broken: it failed with ZeroDivisionError" in cli("crash", 0, status=2).stderr
    assert "Error: Too big." in cli("crash", 9, status=2).stderr
    cli("crash", 1, status=1)


@pytest.mark.parametrize("variables", [{"A=B": "1"}, {"A": "\0"}])
def test_a_provider_with_an_impossible_variable_is_skipped(variables):
    provider = type("Mine", (Provider,), {"name": "mine", "variables": variables})()

    assert registry_of("provider", provider).providers == {}


def raising(self):
    raise OSError("boom")


@pytest.mark.parametrize("value", [property(raising), None, [7]], ids=["raises", "none", "wrong-type"])
@pytest.mark.parametrize("base", [Codec, Provider, Preset, Loader, Scorer])
def test_one_with_a_bad_attribute_is_skipped_and_its_sibling_is_not(base, value):
    def made(**members):
        return type("Mine", (base,), dict.fromkeys(getattr(base, "__abstractmethods__", ()), raising) | members)()

    kind = base.__name__.lower()
    for attribute in base.__annotations__:
        registry = registry_of(kind, made(**{"name": "bad", attribute: value}), made(name="good"), said=(said := []))

        assert (list(registry.named(kind)), len(said)) == (["good"], 1), attribute


def test_a_list_serves_as_a_tuple_and_the_plugins_own_error_is_kept():
    class Mine(Provider):
        name, hosts = "mine", ["mine.test"]

        def prepare(self, request, url, environ):
            raise RewindError("No region.", "Set one.")

    provider = registry_of("provider", Mine()).provider_at("mine.test")

    with pytest.raises(RewindError, match=r"^No region\. Set one\.$"):
        provider.prepare(Request(method="GET", path="/", body=Body()), "", {})


def test_a_hook_is_called_through_pluggy():
    class Plugin:
        @hookimpl
        def agentrewind_codecs(self):
            return []

        @hookimpl(wrapper=True, specname="agentrewind_codecs")
        def with_chat(self):
            return [*(yield), [ChatCodec()]]

    (registry := Registry()).add("acme", Plugin())

    assert list(registry.named("codec")) == ["openai-chat"]


@pytest.mark.parametrize(
    "damage", [b"[console_scripts]\nx = x:main\n\xfe\xfd\n", b"[console_scripts]\nno equals sign\n"]
)
@pytest.mark.slow
def test_another_packages_damaged_metadata_is_ignored(cli, install, damage):
    info = install(good=HOOK.format("providers", "return [type('Good', (Provider,), {'name': 'good'})()]"))
    bystander = shutil.copytree(info, info.with_name("bystander-1.dist-info"))
    (bystander / "entry_points.txt").write_bytes(damage)

    result = cli("plugins")

    assert "good\tprovider" in result.stdout and "claude\tloader" in result.stdout and not result.stderr
    call = {"type": "assistant", "message": {"role": "assistant", "model": "gpt-4o", "usage": {"input_tokens": 10**6}}}
    assert cli.json("list", write(Path("logs/run.jsonl"), [call]).parent)[0]["usage"]["costUsd"] == 2.5


@pytest.mark.parametrize("file", ["entry_points.txt", "METADATA"])
@pytest.mark.slow
def test_a_plugin_with_damaged_metadata_is_named(cli, upstream, install, file):
    with (install(good=HOOK.format("codecs", "return []")) / file).open("ab") as metadata:
        metadata.write(b"\xfe\xfd\n")

    assert "'acme' is broken" in cli("record", "--", *agent("ask('hi')")).stderr
    assert len(cli.json("list")) == 1


@pytest.mark.slow
def test_an_entry_point_without_a_module_is_named(cli, install):
    (install() / "entry_points.txt").write_text("[agentrewind]\ngood\n")

    assert "'acme' is broken" in cli("plugins").stderr


@pytest.mark.parametrize("change", ["action='modify'", "action='write', before=5"])
@pytest.mark.slow
def test_a_loaders_wrong_value_is_named_and_not_imported(cli, install, change):
    event = f"ToolCall(name='edit', changes=[FileChange(path='a', {change})])"
    load = f"lambda self, path, subagents: [LoadedSession('s', path, Meta(source='odd'), lambda skipped: [{event}])]"
    members = f"dict(name='odd', recognises=lambda self, path, head: path.suffix == '.odd', load={load})"
    install(bad=HOOK.format("loaders", f"return [type('Odd', (Loader,), {members})()]"))
    Path("log.odd").write_text("text")

    for command in ("import", "rollback", "inspect"):
        assert "The odd loader cannot read" in cli(command, "log.odd", status=2).stderr
    assert not (cli.store / "s").exists()


@pytest.mark.slow
def test_a_codec_without_tool_call_words_slows_only_the_sessions_that_use_it(cli, upstream, monkeypatch):
    class Wordless(ChatCodec):
        name, priority, tool_call_words, route_to_claim = "wordless", 99, (), "elsewhere"

        def recognises(self, request):
            return request.route == self.route_to_claim

    record(cli, "ask('hi')")
    monkeypatch.setattr(unwrapped, "installed", lambda: registry_of("codec", ChatCodec(), Wordless()))

    assert not unwrapped._may_ask_for_tools(StoredSession(cli.store / "run"))
    Wordless.route_to_claim = "openai"
    assert unwrapped._may_ask_for_tools(StoredSession(cli.store / "run"))
