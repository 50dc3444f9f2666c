import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agentrewind_cli.commands.starters.agent import PROVIDERS
from support.agents import events
from support.in_process import InProcess
from support.installs import node_packages, slow_but

PATHS = {
    "openai": "/v1/chat/completions",
    "openai-compatible": "/v1/chat/completions",
    "openrouter": "/api/v1/chat/completions",
    "anthropic": "/v1/messages",
    "gemini": ":generateContent",
}
NPM_PACKAGES = ("openai@6", "@anthropic-ai/sdk", "@google/genai", "tsx", "typescript", "@types/node@20")


@pytest.fixture
def quickstart(cli, capfd):
    return lambda *args, **options: InProcess(cli.folder, capfd)("quickstart", *args, **options)


def follow_the_steps(cli, upstream, quickstart, provider, name):
    """Runs the agentrewind commands that the starter itself suggests."""
    said = quickstart(provider, "--out", name).stderr.splitlines()
    record, replay, _, fork = [shlex.split(line)[1:] for line in said if line.startswith("  agentrewind ")]
    first = cli(*record)
    assert "answer 2" in first.stdout and upstream.requests[0].endpoint.endswith(PATHS[provider])
    assert [event.site for event in events(cli, "first") if event.kind == "model_call"] == ["classify", "reply"]
    assert cli(*replay, env=dict.fromkeys(upstream.env)).stdout == first.stdout
    return fork


@pytest.mark.parametrize("provider", slow_but(PROVIDERS, "anthropic"))
@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_shell_starters(cli, upstream, quickstart, provider):
    fork = follow_the_steps(cli, upstream, quickstart, provider, "my agent.sh")
    assert os.access("my agent.sh", os.X_OK)
    cli(*fork)
    assert len(upstream.requests) == 3 and "Answer in French." in upstream.requests[2].body.text


@pytest.mark.slow
@pytest.mark.parametrize("provider", PROVIDERS)
def test_python_starters(cli, upstream, quickstart, provider):
    follow_the_steps(cli, upstream, quickstart, provider, "agent.py")
    alone = subprocess.run([sys.executable, "agent.py"], env=os.environ | upstream.env, capture_output=True, check=True)
    assert alone.stdout == b"answer 4\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["agent.js", "agent.ts"])
@pytest.mark.parametrize("provider", PROVIDERS)
def test_node_starters(cli, upstream, quickstart, provider, name):
    os.symlink(node_packages(*NPM_PACKAGES), "node_modules")
    follow_the_steps(cli, upstream, quickstart, provider, name)


@pytest.mark.slow
def test_typescript_starters_and_the_clients_types_pass_a_strict_check(cli, quickstart):
    os.symlink(node_packages(*NPM_PACKAGES), "node_modules")
    for provider in PROVIDERS:
        quickstart(provider, "--out", f"{provider}.mts")
    quickstart("client", "--out", ".")
    Path("typed.mts").write_text("""
        import { tool, site, env, registerSerializer, DriftError } from "./agentrewind.cjs";
        class Declined extends Error { constructor(public code: number) { super(); } }
        const add = tool("add", (a: number, b: number) => a + b, { args: (a) => [a], errors: [Declined] });
        const count = tool(async function* count() { yield 1; });
        const sum: number = await site("here", () => add(1, 2));
        for await (const item of count()) item.toFixed(sum);
        registerSerializer(Declined, (error) => error.code, (code) => new Declined(code));
        new DriftError(env("A", "b").trim());
        // @ts-expect-error
        add("1", 2);
        // @ts-expect-error
        env("A").trim();
    """)
    options = [
        "--strict",
        "--noEmit",
        "--skipLibCheck",
        "--module",
        "nodenext",
        "--target",
        "es2022",
        "--types",
        "node",
    ]
    checked = subprocess.run(["node_modules/.bin/tsc", *options, *Path().glob("*.mts")], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ([], "from openai import OpenAI"),
        (["anthropic", "--lang", "js"], 'import Anthropic from "@anthropic-ai/sdk";'),
        (["gemini", "--format", "ts", "--manager", "pnpm"], "pnpm add @google/genai tsx"),
        (["openrouter", "--lang", "shell"], "url=${OPENROUTER_BASE_URL:-https://openrouter.ai/api/v1}"),
        (["--format", "markdown"], "Save this as `agent.py`"),
        (["client"], "module.exports"),
    ],
)
def test_printing(quickstart, args, expected):
    assert expected in quickstart(*args).stdout
    assert not os.listdir()


def test_the_language_follows_the_flag_then_the_extension(quickstart):
    quickstart("--out", "deep/er/a.ts")
    quickstart("--out", "b.txt")
    quickstart("--out", "c.py", "--lang", "shell")
    assert "site: string" in Path("deep/er/a.ts").read_text()
    assert "import os" in Path("b.txt").read_text() and "curl" in Path("c.py").read_text()


def test_nothing_is_replaced_without_force(quickstart):
    Path("agentrewind.d.cts").write_text("mine")
    assert "--force" in quickstart("--out", "agentrewind.d.cts", status=2).stderr
    quickstart("client", "--out", ".", status=2)
    assert os.listdir() == ["agentrewind.d.cts"] and Path("agentrewind.d.cts").read_text() == "mine"
    quickstart("client", "--out", "agentrewind.cjs", "--force")
    assert "export function tool" in Path("agentrewind.d.cts").read_text()


@pytest.mark.parametrize(
    "args",
    [
        ["cohere"],
        ["client", "--out", "rewind.js"],
        ["--out", ".", "--force"],
        ["--lang", "js", "--format", "ts"],
        ["client", "--lang", "python"],
    ],
)
def test_bad_usage(quickstart, args):
    assert quickstart(*args, status=2).stdout == ""
