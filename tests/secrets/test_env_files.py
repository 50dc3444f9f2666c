"""What a program's .env files say is secret, and where they say its calls go."""

import json
from pathlib import Path

import pytest

from agentrewind_cli.engine.redaction import Redactor
from agentrewind_cli.engine.secret_rules import secret_rules
from support.agents import agent, record, stored_bytes
from support.recorders import cassette, completion, interaction
from support.upstream import Upstream

VALUE = "c41e9b07d2f85a36e1b4"
LOAD = "for line in open({!r}): os.environ.setdefault(*line.strip().split('='))\nask('Hi')"


def shown(text, **environ):
    return Redactor(secret_rules(environ=environ)).text(text)


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        (f"export\tCRM_TOKEN='{VALUE}' # mine", VALUE),
        (f"CRM_TOKEN={VALUE}#live", VALUE),
        (f"CRM_TOKEN=`{VALUE}`", VALUE),
        (f"CRM_TOKEN: {VALUE}", VALUE),
        (f"# CRM_TOKEN={VALUE}", VALUE),
        (f"BASE={VALUE}\nCRM_TOKEN=${{BASE}}", VALUE),
        (f"this is no setting\nDATABASE_URL=mysql://app:{VALUE}@db/shop", VALUE),
        ("DB_PASSWORD=amber heron kettle", "amber heron kettle"),
        ('DB_PASSWORD="a7\\"kettle"', 'a7"kettle'),
        ("DB_PASSWORD=k3ttl", "k3ttl"),
        ("DB_PASSWORD=пароль-42", "пароль-42"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_loaders_reading_of_a_line_counts(cli, line, secret, encoding):
    Path(".env").write_text(line + "\n", encoding, newline="\r\n")

    assert json.loads(shown(json.dumps([f"I got {secret}."])).replace(":1.1]", ":1]")) == ["I got [redacted:1]."]


def test_a_plain_word_or_a_sample_is_not_looked_for(cli):
    Path(".env").write_text("DB_PASSWORD=postgres\nKEY_TYPE=rsa-2048\n")
    Path(".env.example").write_text("CRM_TOKEN=paste-it-in\n")
    text = "Use postgres with rsa-2048, sunflower and paste-it-in."

    assert shown(text, ADMIN_PASSWORD="sunflower") == text


@pytest.mark.parametrize("file", [".env", "app/.env.production", "app/tools/.env"])
def test_files_are_found_above_the_folder_and_beside_the_script(cli, upstream, monkeypatch, file):
    Path("app/tools").mkdir(parents=True)
    Path(file).write_text(f"CRM_TOKEN={VALUE}\n")
    monkeypatch.chdir("app/tools")
    python, script = agent(f"ask('Use ' + {VALUE[:9]!r} + {VALUE[9:]!r})")

    cli("record", "--store", cli.store, "--", python, f"tools/{script}", cwd=cli.folder / "app")

    assert b"Use [redacted:1]" in stored_bytes(cli.store) and VALUE.encode() not in stored_bytes(cli.store)


def test_every_command_knows_the_same_secrets(cli):
    tape = cassette(interaction(response=completion(f"It is {VALUE}.")))
    cli("import", tape, "--id", "before")
    Path(".env").write_text(f"DB_PASSWORD={VALUE}\n")

    cli("import", tape, "--id", "after")
    cli("report", tape, "--out", "report.html")

    assert VALUE.encode() not in stored_bytes(cli.store / "after")
    assert "It is [redacted:" in cli("export", tape).stdout
    assert VALUE not in Path("report.html").read_text()
    assert "env:DB_PASSWORD" in cli("doctor", "before", status=1).stdout
    cli("pack", "before", "out.tar.zst", status=1)


@pytest.fixture
def elsewhere(cli, upstream):
    """Where a call goes that follows no file, in place of the provider's default host."""
    server = Upstream()
    cli.env = {}
    Path("agentrewind.toml").write_text(f"[upstreams]\nopenai = '{server.url}/v1'\n")
    yield server
    server.stop()


@pytest.mark.parametrize("file", [".env", ".env.staging"])
def test_a_base_url_in_a_file_is_the_upstream(cli, upstream, elsewhere, file):
    Path(".env").write_text(f"OPENAI_BASE_URL={elsewhere.url}/v1\nOPENAI_API_KEY=another-key-0123\n")
    Path(file).write_text(f"OPENAI_BASE_URL={upstream.url}/v1\nOPENAI_API_KEY={VALUE}\n")

    record(cli, LOAD.format(file))
    cli("fork", "run")

    assert [request.headers["authorization"] for request in upstream.requests] == [f"Bearer {VALUE}"] * 2
    assert elsewhere.requests == []
