"""What a program's .env files say is secret, and where they say its calls go."""

import json
import os
from pathlib import Path

import pytest

from agentrewind_cli.config.secret_rules import secret_rules
from agentrewind_cli.engine.redaction import Redactor
from support.agents import agent, events, meta, node_agent, record, stored_bytes
from support.installs import node_packages, slow_but
from support.recorders import cassette, completion, interaction
from support.upstream import Upstream

VALUE = "c41e9b07d2f85a36e1b4"
LOAD = "for line in open({!r}): os.environ.setdefault(*line.strip().split('='))\nask('Hi')"
ASK = "\nask('Use ' + os.environ['CRM_TOKEN'])"
NODE_LOAD = """
    const fs = require("fs");
    if (fs.existsSync("config/.env")) process.env.CRM_TOKEN ??= fs.readFileSync("config/.env", "utf8").split("=")[1];
    ask(`Use ${process.env.CRM_TOKEN.trim()}`);
"""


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


@pytest.mark.slow
@pytest.mark.parametrize("file", [".env", "app/.env.production", "app/tools/.env"])
def test_files_are_found_above_the_folder_and_beside_the_script(cli, upstream, monkeypatch, file):
    Path("app/tools").mkdir(parents=True)
    Path(file).write_text(f"CRM_TOKEN={VALUE}\n")
    monkeypatch.chdir("app/tools")
    python, script = agent(f"ask('Use ' + {VALUE[:9]!r} + {VALUE[9:]!r})")

    cli("record", "--store", cli.store, "--", python, f"tools/{script}", cwd=cli.folder / "app")

    assert b"Use [redacted:1]" in stored_bytes(cli.store) and VALUE.encode() not in stored_bytes(cli.store)


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("file", [".env", ".env.staging"])
def test_a_base_url_in_a_file_is_the_upstream(cli, upstream, elsewhere, file):
    Path(".env").write_text(f"OPENAI_BASE_URL={elsewhere.url}/v1\nOPENAI_API_KEY=another-key-0123\n")
    Path(file).write_text(f"OPENAI_BASE_URL={upstream.url}/v1\nOPENAI_API_KEY={VALUE}\n")

    record(cli, LOAD.format(file))
    cli("fork", "run")

    assert [request.headers["authorization"] for request in upstream.requests] == [f"Bearer {VALUE}"] * 2
    assert elsewhere.requests == []


@pytest.mark.parametrize(
    ("source", "files", "shell_key"),
    [
        (LOAD.format("config/.env"), {"config/.env": "{ours}\n{key}", ".env": "{other}\n{other_key}"}, None),
        (LOAD.format(".env"), {".env": "{ours}\n{key}", ".env.local": "{other}"}, None),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                (LOAD.format(".env.staging"), {".env.staging": "{ours}\n{key}", ".env": "{other}\n{key}"}, None),
                ("os.environ.setdefault('OPENAI_BASE_URL', '{url}'); ask('Hi')", {}, VALUE),
                ("ask('Hi')", {".env": "OPENAI_BASE_URL: `{url}`"}, VALUE),
            ]
        ),
    ],
)
@pytest.mark.slow
def test_the_file_that_the_program_loads_chooses_the_upstream(cli, upstream, elsewhere, source, files, shell_key):
    texts = {
        "url": f"{upstream.url}/v1",
        "ours": f"OPENAI_BASE_URL={upstream.url}/v1",
        "key": f"OPENAI_API_KEY={VALUE}",
    }
    texts |= {"other": f"OPENAI_BASE_URL={elsewhere.url}/v1", "other_key": "OPENAI_API_KEY=another-key-0123"}
    Path("config").mkdir()
    for name, text in files.items():
        Path(name).write_text(text.format(**texts))
    cli.env["OPENAI_API_KEY"] = shell_key

    record(cli, source.replace("{url}", texts["url"]))
    cli("fork", "run", "--provider", "openai")
    Path("agentrewind.toml").unlink()
    cli("compare", "run")

    assert [request.headers["authorization"] for request in upstream.requests] == [f"Bearer {VALUE}"] * 3
    assert elsewhere.requests == []


OVERRIDE = "from dotenv import load_dotenv\nload_dotenv('.env', override=True)\nprint(ask('Hi'))"


@pytest.mark.parametrize("has_shell_url", slow_but([True, False], True))
@pytest.mark.slow
def test_a_file_that_is_loaded_over_the_environment_still_leads_to_the_gateway(cli, upstream, elsewhere, has_shell_url):
    Path(".env").write_text(f"OPENAI_BASE_URL={upstream.url}/v1\nOPENAI_API_KEY={VALUE}\n")
    cli.env = elsewhere.env if has_shell_url else {}

    record(cli, OVERRIDE)
    cli("fork", "run", "--provider", "openai")
    cli("compare", "run")
    Path(".env").unlink()

    assert cli("replay", "run").stdout == "answer 1\n"
    assert [request.headers["authorization"] for request in upstream.requests] == [f"Bearer {VALUE}"] * 3
    assert elsewhere.requests == []


@pytest.mark.slow
def test_each_loaded_file_has_its_own_upstream_and_a_forks_flag_wins(cli, upstream, elsewhere):
    Path(".env").write_text(f"OPENAI_BASE_URL={upstream.url}/v1\nOPENAI_API_KEY={VALUE}\n")
    Path(".env.other").write_text(f"OPENAI_BASE_URL={elsewhere.url}/v1\n")
    record(cli, "\n".join([OVERRIDE, OVERRIDE.replace(".env", ".env.other")]))
    assert (len(upstream.requests), len(elsewhere.requests)) == (1, 1)

    cli("replay", "run")
    cli("fork", "run", "--step", 0, "--provider", "openai", "--base-url", f"{elsewhere.url}/v1")

    assert (len(upstream.requests), len(elsewhere.requests)) == (1, 3)


@pytest.mark.slow
def test_a_file_that_a_shell_script_loads_still_leads_python_to_the_gateway(cli, upstream, elsewhere):
    Path(".env").write_text(f"OPENAI_BASE_URL={upstream.url}/v1\nOPENAI_API_KEY={VALUE}\n")
    cli("record", "--id", "run", "--", "sh", "-c", 'set -a; . ./.env; "$@"', "sh", *agent("print(ask('Hi'))"))

    assert cli("replay", "run").stdout == "answer 1\n"
    assert [event.request.route for event in events(cli) if event.numbered] == ["openai"]


NODE_OVERRIDES = {
    "dotenv": 'require("dotenv").config({ override: true, quiet: true }); const url = env.OPENAI_BASE_URL;',
    "by hand": "Object.assign(process.env, parsed()); const url = process.env.OPENAI_BASE_URL;",
    "a new object": "process.env = { ...env, ...parsed() }; const url = process.env.OPENAI_BASE_URL;",
    "shell": "const url = env.OPENAI_BASE_URL;",
}
NODE_OVERRIDE = """
    const { env } = process, fs = require("fs");
    const parsed = () => (fs.existsSync(".env") ? require("dotenv").parse(fs.readFileSync(".env")) : {});
    LOAD
    console.log(url.startsWith(structuredClone(process.env).AGENTREWIND_URL));
    ask("Hi", { authorization: `Bearer ${env.OPENAI_API_KEY}` }).then(console.log);
"""


@pytest.mark.slow
@pytest.mark.parametrize("way", NODE_OVERRIDES)
def test_a_file_that_is_loaded_over_nodes_environment_still_leads_to_the_gateway(cli, upstream, elsewhere, way):
    os.symlink(node_packages("dotenv@17"), "node_modules")
    Path(".env").write_text(f"OPENAI_BASE_URL={upstream.url}/v1\nOPENAI_API_KEY={VALUE}\n")
    cli.env = elsewhere.env
    shell = ["sh", "-c", 'set -a; . ./.env; "$@"', "sh"] if way == "shell" else []
    command = [*shell, *node_agent(NODE_OVERRIDE.replace("LOAD", NODE_OVERRIDES[way]))]

    assert cli("record", "--id", "run", "--", *command).stdout == "true\nanswer 1\n"
    assert cli("replay", "run").stdout == "true\nanswer 1\n"
    assert cli("fork", "run", "--step", 0).stdout == "true\nanswer 2\n"
    assert (len(upstream.requests), elsewhere.requests) == (2, [])


def test_a_file_with_another_key_that_is_never_loaded_does_not_get_the_shells_key(cli, upstream, elsewhere):
    Path(".env").write_text(f"OPENAI_BASE_URL={upstream.url}/v1\nOPENAI_API_KEY=another-key-0123\n")

    record(cli, "ask('Hi')", env={"OPENAI_API_KEY": VALUE})

    assert (len(elsewhere.requests), upstream.requests) == (1, [])


@pytest.mark.slow
@pytest.mark.parametrize("language", ["python", "node"])
def test_what_the_program_loads_from_anywhere_is_redacted_and_gets_a_dummy_in_a_clone(cli, upstream, language):
    Path("config").mkdir()
    Path("config/.env").write_text(f"CRM_TOKEN={VALUE}")
    if language == "python":
        command = agent(LOAD.format("config/.env").replace("for", "if os.path.exists('config/.env'):\n  for", 1) + ASK)
    else:
        command = node_agent(NODE_LOAD)

    cli("record", "--id", "run", "--", *command)

    assert VALUE.encode() not in stored_bytes(cli.store) and "CRM_TOKEN" in meta(cli)["secretVariables"]
    Path("config/.env").unlink()
    (cli.store / "run" / "vault.enc").unlink()
    cli("replay", "run")


def test_a_variable_that_the_program_sets_is_redacted(cli, upstream):
    record(cli, f"os.environ['CRM_TOKEN'] = {VALUE[:9]!r} + {VALUE[9:]!r}" + ASK)

    assert VALUE.encode() not in stored_bytes(cli.store)
