"""The built-ins pass every check, and every check fails on a plugin that has its fault."""

import json
import uuid
from pathlib import Path
from unittest import SkipTest

import pytest
from msgspec.structs import replace

from agentrewind.conformance import checks
from agentrewind.plugin import Body, Frame, LoadedSession, LogEntry, Message, Meta, Noise, Overrides, Reply
from agentrewind_cli.installed import installed
from agentrewind_plugins.bedrock import eventstream
from agentrewind_plugins.bedrock.invoke import InvokeCodec
from agentrewind_plugins.codecs.chat import ChatCodec
from agentrewind_plugins.loaders.claude import ClaudeLoader
from agentrewind_plugins.presets.pi import Pi
from agentrewind_plugins.providers import OpenAI
from support.log_formats import write_run
from support.recorders import cassette, interaction

CHAT, CLAUDE = ChatCodec(), ClaudeLoader()


def verdicts(plugin, samples=(), only=None):
    found = {}
    for check in (check for check in checks(plugin, samples) if only in (None, check.name)):
        try:
            found[check.name] = check()
        except (AssertionError, SkipTest) as error:
            found[check.name] = error
    return found


def broken(base, **members):
    """Its methods take no `self`."""
    members = {name: staticmethod(value) if callable(value) else value for name, value in members.items()}
    return type("Broken", (base,), members)()


@pytest.mark.parametrize("entry", installed().entries(), ids=lambda e: f"{e.kind}-{e.name}")
def test_a_built_in_passes_and_skips_nothing(entry):
    assert {name: error for name, error in verdicts(entry.value).items() if error} == {}


def strict_reading(request, response):
    lines = response.body.text.splitlines()
    [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
    return CHAT.read_response(request, response)


def in_place(request, overrides):
    request.body = CHAT.override(request, overrides).body
    return request


def with_fields(request, **fields):
    return replace(request, body=Body.of_json(request.body.json() | fields))


def reading(change):
    return lambda request, response: change(CHAT.read_response(request, response))


CODEC_FAULTS = [
    ("spelling", "`streams`", {"stream": ()}),
    ("attributes", "significant_headers", {"significant_headers": "x-beta"}),
    ("tool-call-words", "none of the words", {"tool_call_words": ("use_tool",)}),
    ("tool-call-words", "escape", {"tool_call_words": ('"tool_calls"',)}),
    ("recognition", "claims GET", {"recognises": lambda request: True}),
    ("recognition", "its own request", {"recognises": lambda request: False}),
    ("request-round-trip", "model", {"read_request": lambda request: replace(CHAT.read_request(request), model="")}),
    ("reply-round-trip", "text", {"read_response": reading(lambda reply: replace(reply, text=ascii(reply.text)))}),
    ("tools", "tool call", {"read_response": reading(lambda reply: replace(reply, tool_calls=[]))}),
    ("tools", "overridden", {"set_tool_results": lambda body, results: None}),
    ("tuning", "output limit", {"write_request": lambda prompt: CHAT.write_request(replace(prompt, params={}))}),
    ("errors", "429", {"read_response": reading(lambda reply: replace(reply, error=""))}),
    ("frames", "Split and joined", {"split": lambda body, headers: [Frame(body.decode(errors="ignore"))]}),
    ("cut-streams", "JSONDecodeError.*cut after", {"read_response": strict_reading}),
    (
        "cut-streams",
        "does not contain",
        {"read_response": reading(lambda reply: reply if reply.text else Reply(text="?"))},
    ),
    ("cut-streams", "is_final", {"is_final": lambda tail: tail.endswith(b"\n\n")}),
    ("overrides", "system prompt", {"set_system": lambda body, system: None}),
    ("overrides", "that it is given", {"override": in_place}),
    ("overrides", "no override", {"override": lambda request, overrides: with_fields(request, seed=1)}),
    ("overrides", "another model", {"override": lambda r, o: CHAT.override(r, Overrides(system=o.system))}),
    ("text-edits", "append_system", {"append_system": CHAT.set_system}),
    ("text-edits", "say", {"add_user_message": lambda body, after, text: CHAT.add_user_message(body, 99, text)}),
    ("stable-keys", "another model", {"noise": Noise(paths=("$.model",))}),
    ("stable-keys", "Another question", {"noise": Noise(paths=("$.messages[1].content",))}),
    ("stable-keys", "not a JSON path", {"noise": Noise(paths=("$[",))}),
    (
        "stable-keys",
        "do not match",
        {"write_request": lambda p: with_fields(CHAT.write_request(p), n=uuid.uuid4().hex)},
    ),
    ("odd-input", "on the request", {"read_request": lambda r: r.body.json()["model"] and CHAT.read_request(r)}),
]


@pytest.mark.parametrize(("name", "message", "members"), CODEC_FAULTS, ids=[fault[0] for fault in CODEC_FAULTS])
def test_a_codec_with_a_fault_fails(name, message, members):
    [check] = [check for check in checks(broken(ChatCodec, **members)) if check.name == name]
    with pytest.raises(AssertionError, match=message):
        check()


def test_binary_frames_that_hide_their_text_from_redaction_fail():
    opaque = broken(InvokeCodec, split=lambda body, headers: list(eventstream.split(body)))
    opaque.read_response = InvokeCodec().read_response
    assert "'~~~', not '~x~x~x'" in str(verdicts(opaque, only="frames")["frames"])


def test_a_codec_that_cannot_write_requests_is_checked_on_recorded_ones(arw):
    def refuse(prompt):
        raise NotImplementedError

    codec = broken(ChatCodec, write_request=refuse, set_system=lambda body, system: None)
    assert [name for name, error in verdicts(codec).items() if not isinstance(error, SkipTest)] == [
        "attributes",
        "spelling",
    ]
    found = verdicts(codec, [cassette(interaction())])
    assert isinstance(found["overrides"], AssertionError) and found["cut-streams"] is None

    def only_its_own(request, response):
        return CHAT.read_response(request, response) if b'"id"' in response.body.data else Reply()

    found = verdicts(broken(ChatCodec, read_response=only_its_own), ["tape.yaml"], only="reply-round-trip")
    assert "reads nothing in a recorded answer" in str(found["reply-round-trip"])


def yielding(events):
    return lambda path, subagents=True: [LoadedSession("s", path, Meta(source="claude"), lambda skipped: events(path))]


def once(path, subagents=True):
    events = iter([Message(role="user", text="Hi")])
    return [LoadedSession("s", path, Meta(source="claude"), lambda skipped: events)]


def touching(change):
    def load(path, subagents=True):
        change(path)
        return CLAUDE.load(path)

    return load


def parsing(path):
    return [Message(role="user", text=str(json.loads(line))) for line in path.read_text().splitlines()]


LOADER_FAULTS = [
    ("spelling", "`recognises`", {"recognise": ()}),
    ("recognition", "does not recognise", {"recognises": lambda path, head: False}),
    ("recognition", "another name", {"recognises": lambda path, head: path.suffix == ".jsonl"}),
    ("strangers", "package.json", {"recognises": lambda path, head: head.startswith(b"{")}),
    ("strangers", "JSONDecodeError", {"recognises": lambda path, head: path.is_file() and json.loads(head)}),
    ("events", "no session", {"load": lambda path: []}),
    ("events", "no event", {"load": yielding(lambda path: [])}),
    ("events", "parent", {"load": yielding(lambda path: [Message(role="user", parent=40)])}),
    ("events", "imported and read back", {"load": yielding(lambda path: [Message(role=7)])}),
    ("repeatable", "second pass", {"load": once}),
    (
        "source-untouched",
        "changed run.jsonl",
        {"load": touching(lambda path: path.write_text(path.read_text() + "\n"))},
    ),
    ("source-untouched", "changed run.lock", {"load": touching(lambda path: path.with_suffix(".lock").touch())}),
    ("cut-files", "cut after", {"load": yielding(parsing)}),
    ("discovery", "FileNotFoundError", {"discover": lambda home, *_: list((home / "logs").iterdir())}),
    ("discovery", "finds logs", {"discover": lambda *_: [LogEntry(id="x", path=Path("x"), modified=0)]}),
]


@pytest.mark.parametrize(("name", "message", "members"), LOADER_FAULTS, ids=[fault[0] for fault in LOADER_FAULTS])
def test_a_loader_with_a_fault_fails_and_the_sample_survives(name, message, members, tmp_path):
    sample = write_run("claude", tmp_path / "run.jsonl")
    content = sample.read_bytes()
    [check] = [check for check in checks(broken(ClaudeLoader, **members), [sample]) if check.name == name]
    with pytest.raises(AssertionError, match=message):
        check()
    assert list(tmp_path.iterdir()) == [sample] and sample.read_bytes() == content


PROVIDER_FAULTS = [
    ("spelling", "`secret_headers`", {"secret_header": ()}),
    ("attributes", "aliases", {"aliases": "gpt"}),
    ("names", "openrouter is also called openrouter-chat", {"aliases": ("openrouter-chat",)}),
    ("codec", "'openai-cat'", {"codec": "openai-cat"}),
    ("credentials", "lacks x-who", {"credentials": lambda key: {"x-who": key}}),
    ("requests", "would go to", {"url": lambda upstream, request, environ: "https://elsewhere.invalid/"}),
    ("requests", "no Request", {"prepare": lambda request, url, environ: None}),
]
PRESET_FAULTS = [
    ("spelling", "`programs`", {"program": ()}),
    ("attributes", "not a JSON path", {"noise": Noise(paths=("$[",))}),
    ("recognition", "unrelated", {"recognises": lambda request: True}),
    ("intercept", "KeyError", {"intercept": lambda arguments, environ: [environ["PI_HOST"]]}),
]


@pytest.mark.parametrize(
    ("base", "name", "message", "members"),
    [*((OpenAI, *fault) for fault in PROVIDER_FAULTS), *((Pi, *fault) for fault in PRESET_FAULTS)],
)
def test_a_provider_or_a_preset_with_a_fault_fails(base, name, message, members):
    [check] = [check for check in checks(broken(base, **members)) if check.name == name]
    with pytest.raises(AssertionError, match=message):
        check()


def test_every_check_has_a_fault_that_fails_it():
    kinds = (CHAT, CODEC_FAULTS), (CLAUDE, LOADER_FAULTS), (OpenAI(), PROVIDER_FAULTS), (Pi(), PRESET_FAULTS)
    for plugin, faults in kinds:
        assert {check.name for check in checks(plugin)} == {name for name, _, _ in faults}
