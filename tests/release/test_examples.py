import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.agents import events, stored_bytes
from support.installs import slow_but

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).parents[2] / "examples"
EXAMPLES = {
    "support_agent.py": ("is on its way", ["look_up_order", "issue_refund"], "Money leaves"),
    "streaming.py": ("What shall I cook?", [], None),
    "openrouter.py": ("refund policy", [], None),
    "anthropic_tools.py": ("should arrive in", ["track_parcel", "estimate_arrival"], None),
    "shell_agent.sh": ("free disk space", ["system"], None),
    "node_agent.mjs": ("pickup", ["book_pickup"], "A courier sets out"),
}
PROGRAMS = {".sh": "curl", ".mjs": "node"}


@pytest.mark.parametrize("name", slow_but(EXAMPLES, "support_agent.py", "shell_agent.sh", "node_agent.mjs"))
def test_an_example_records_and_replays_with_no_key(cli, name):
    if not shutil.which(PROGRAMS.get(Path(name).suffix, sys.executable)):
        pytest.skip(f"{name} needs a program that is not installed")
    answer, tools, effect = EXAMPLES[name]
    result = subprocess.run([sys.executable, FOLDER / "run.py", name], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    _, recorded, replayed, _ = re.split(r"\n\$ agentrewind .*\n", result.stdout)
    assert answer in recorded and replayed == recorded
    assert [event.name for event in events(cli, Path(name).stem) if event.kind == "tool_call"] == tools
    assert effect is None or result.stderr.count(effect) == 1
    assert b"7f3a9c1e5d2b8046" not in stored_bytes(cli.store)


def test_every_example_is_listed_and_tested():
    files = {path.name for path in FOLDER.iterdir() if path.suffix in (".py", *PROGRAMS)}
    files -= {"run.py", "scripted_provider.py"}
    assert files == set(EXAMPLES) == set(re.findall(r"^\| \[(.+?)\]", (FOLDER / "README.md").read_text(), re.MULTILINE))
