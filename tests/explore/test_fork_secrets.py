"""What the user asked to redact stays redacted in every descendant."""

from support.agents import record, stored_bytes


def test_forks_and_their_forks_apply_the_patterns_of_the_recording(cli, upstream):
    record(cli, "ask('Hi')", "--redact", r"ACME-\d+")
    upstream.answer = lambda request: f"Account ACME-{len(upstream.requests)}000"

    first = cli("fork", "run", "--id", "child", "--no-run")
    second = cli("fork", "child", "--no-run")

    assert len(upstream.requests) == 3 and "WARNING" not in first.stderr + second.stderr
    assert b"Account [redacted:" in stored_bytes(cli.store / "child") and b"ACME" not in stored_bytes(cli.store)


def test_a_fork_without_the_vault_says_that_it_lacks_them(cli, upstream):
    record(cli, "ask('ACME-1001')", "--redact", r"ACME-\d+")
    (cli.store / "run" / "vault.enc").unlink()

    assert "new matches are stored in clear" in cli("fork", "run", "--no-run").stderr


def test_a_secret_from_a_dotenv_file_stays_out_of_junit(cli, upstream):
    record(cli, "ask('Hi'); os.path.exists('.env') and sys.exit(open('.env').read().partition('=')[2])")
    (cli.folder / ".env").write_text("DB_PASSWORD=x9Qv72LmZp41Kd")

    cli("verify", "--junit", "junit.xml", status=1)

    report = (cli.folder / "junit.xml").read_text()
    assert "[redacted:1]" in report and "x9Qv72LmZp41Kd" not in report
