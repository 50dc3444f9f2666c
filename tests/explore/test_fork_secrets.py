"""What the user asked to redact stays redacted in every descendant."""

import pytest

from support.agents import record, stored_bytes


def test_forks_and_their_forks_apply_the_patterns_of_the_recording(cli, upstream):
    record(cli, "ask('Hi')", "--redact", r"ACME-\d+")
    upstream.answer = lambda request: f"Account ACME-{len(upstream.requests)}000"

    cli("fork", "run", "--id", "child", "--no-run")
    cli("fork", "child", "--no-run")

    assert len(upstream.requests) == 3
    assert b"Account [redacted:" in stored_bytes(cli.store / "child") and b"ACME" not in stored_bytes(cli.store)


@pytest.mark.slow
@pytest.mark.parametrize("prompt", ["ACME-1001", "nothing to hide yet"])
def test_a_fork_that_cannot_read_the_patterns_is_refused(cli, upstream, prompt):
    record(cli, f"ask({prompt!r})", "--redact", r"ACME-\d+")
    (cli.store / "run" / "vault.enc").unlink()
    config = cli.folder / "agentrewind.toml"
    config.write_text("[redaction]\npatterns = ['another']\n")

    for command in (["fork", "run"], ["fork", "run", "--no-run"], ["replay", "run", "--drift", "passthrough"]):
        assert "patterns that cannot be read here" in cli(*command, status=2).stderr
    assert len(upstream.requests) == 1

    config.write_text("[redaction]\npatterns = ['ACME-\\d+']\n")
    cli("fork", "run")
    assert b"ACME" not in stored_bytes(cli.store)


def test_a_secret_from_a_dotenv_file_stays_out_of_junit(cli, upstream):
    record(cli, "ask('Hi'); os.path.exists('.env') and sys.exit(open('.env').read().partition('=')[2])")
    (cli.folder / ".env").write_text("DB_PASSWORD=x9Qv72LmZp41Kd")

    cli("verify", "--junit", "junit.xml", status=1)

    report = (cli.folder / "junit.xml").read_text()
    assert "[redacted:1]" in report and "x9Qv72LmZp41Kd" not in report
