"""One clear sentence, the way to fix it, exit 2, and nothing lost."""

import json

import pytest

from support.agents import meta, record, stored_bytes

MISTAKES = [
    (["record"], "no command"),
    (["record", "--", "no-such-program"], "Cannot run 'no-such-program'"),
    (["record", "--id", "run", "--force", "--", "no-such-program"], "Cannot run"),
    (["record", "--id", "run", "--", "true"], "--force"),
    (["record", "--id", "latest", "--", "true"], "latest"),
    (["record", "--id", "../out", "--", "true"], "../out"),
    (["record", "--redact", "(", "--", "true"], "not a regular expression"),
    (["record", "--env", "A=b", "--", "true"], "variable's name"),
    (["record", "--upstream", "groq", "--", "true"], "groq=https://"),
    (["record", "--upstream", "a/b=http://127.0.0.1", "--", "true"], "NAME=URL"),
    (["record", "--store", "agent.py", "--", "true"], "agent.py"),
    (["replay", "absent"], "absent"),
    (["replay", "run", "--report", "absent/report.json"], "does not exist"),
    (["serve"], "--record or --replay"),
]


@pytest.mark.slow
def test_mistakes_are_explained_and_change_nothing(cli, upstream):
    record(cli, "ask('Hi')")
    before = stored_bytes(cli.store)

    for args, advice in MISTAKES:
        message = cli(*args, status=2).stderr

        assert advice in message and len(message.splitlines()) <= 2, args
        assert stored_bytes(cli.store) == before, args


@pytest.mark.parametrize(
    ("config", "advice"),
    [
        ("[ignore]\nmask = ['uuid']", "unknown field `mask` - at `$.ignore`"),
        ("[ignore]\nmasks = 'uuid'", "Expected `array`"),
        ("[ignore", "not valid TOML"),
    ],
)
def test_a_bad_configuration_is_named(cli, config, advice):
    (cli.folder / "agentrewind.toml").write_text(config)

    message = cli("record", "--", "true", status=2).stderr

    assert "agentrewind.toml" in message and advice in message


@pytest.mark.parametrize("change", [{"formatVersion": 2}, {"requires": ["teleport"]}])
def test_a_session_from_the_future_asks_for_an_upgrade(cli, upstream, change):
    record(cli, "ask('Hi')")
    (cli.store / "run" / "meta.json").write_text(json.dumps(meta(cli) | change))

    assert "upgrade" in cli("replay", "run", status=2).stderr.lower()


def test_a_committed_sessions_upstream_gets_no_key(cli, upstream, tmp_path_factory):
    record(cli, "ask(os.environ.get('TEXT', 'Hi'))")
    colleague = {"HOME": tmp_path_factory.mktemp("colleague"), "OPENAI_BASE_URL": None, "TEXT": "changed"}

    refusal = cli("replay", "run", "--drift", "passthrough", env=colleague, status=2).stderr

    assert "--upstream openai=URL" in refusal and len(upstream.requests) == 1
    cli("replay", "run", "--drift", "passthrough", env={"OPENAI_BASE_URL": None, "TEXT": "changed"})
    assert len(upstream.requests) == 2
