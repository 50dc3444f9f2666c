"""Programs to record, and a look at what they left."""

import json
import shutil
import sys
import textwrap
from pathlib import Path

from agentrewind_cli.store.reader import StoredSession
from support.cli import validate

PRELUDE = "import json, os, sys, time\nfrom client import ask, chat, message, send\n"
NODE_PRELUDE = """async function ask(content, headers = {}) {
  const body = JSON.stringify({ model: "m", messages: [{ role: "user", content }] });
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: "POST", body, headers });
  return response.ok ? (await response.json()).choices[0].message.content : `HTTP ${response.status}`;
}
"""


def agent(source, name="agent.py"):
    """Writes a program into the current folder, with support/client.py imported, and returns its command."""
    shutil.copy(Path(__file__).with_name("client.py"), ".")
    Path(name).write_text(PRELUDE + textwrap.dedent(source), "utf-8")
    return [sys.executable, name]


def node_agent(source, name="agent.cjs"):
    """As `agent`, with a function `ask`."""
    Path(name).write_text(NODE_PRELUDE + textwrap.dedent(source), "utf-8")
    return ["node", name]


def record(cli, source, *flags, id="run", **options):
    return cli("record", "--id", id, *flags, "--", *agent(source), **options)


def replay_report(cli, *flags, id="run", **options):
    """Replays, and returns the result with the checked `--report` as `.report`."""
    result = cli("replay", id, "--report", "report.json", *flags, **options)
    result.report = json.loads((cli.folder / "report.json").read_text())
    validate(result.report, "replay")
    return result


def events(cli, id="run"):
    return list(StoredSession(cli.store / id).events())


def meta(cli, id="run"):
    return json.loads((cli.store / id / "meta.json").read_text())


def stored_bytes(folder):
    return b"\n".join(path.read_bytes() for path in sorted(Path(folder).rglob("*")) if path.is_file())


def toy_claude(folder):
    """Writes a program into the folder that the preset for Claude Code takes for the real one."""
    source = Path(__file__).with_name("toy_claude.py").read_text("utf-8")
    (program := folder / "claude").write_text(f"#!{sys.executable} -IS\n{source}", "utf-8")
    program.chmod(0o755)
    return program
