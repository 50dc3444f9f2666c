import os
import pty
import select
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from support.agents import record
from support.forks import WRAPPED_TOOLS
from support.installs import ROOT, program

HOSTILE = "x $(touch pwned)"
SITES = f"""
    for site in ("plan:first", "decide", "{HOSTILE}"):
        ask(site, headers={{"x-agentrewind-site": site}})
    boundary("checkpoint", {{"name": "saved", "state": 1}})
"""


def test_the_generated_files_are_current():
    result = subprocess.run([sys.executable, ROOT / "scripts/generate.py", "--check"], capture_output=True, text=True)
    assert result.returncode == 0, f"{result.stdout}{result.stderr}Run: python3 dev.py python scripts/generate.py"


@pytest.fixture
def sessions(cli, upstream):
    record(cli, WRAPPED_TOOLS + SITES, id="refund")
    record(cli, "ask('hi', headers={'x-agentrewind-site': 'greet'})", "--store", "my store", id="welcome")


def test_values_come_from_the_session_on_the_line(arw, sessions):
    def values(kind, *words):
        return arw("completion", "bash", "--values", kind, "--", *words).stdout.splitlines()

    assert values("sessions", "replay") == ["refund", "latest"]
    assert values("sessions", "replay", "--store=my store") == ["welcome", "latest"]
    assert values("sites", "fork", "--system", "welcome", "ref", "--site") == ["plan:first", "decide", HOSTILE]
    assert values("sites", "prompt", "--store", "my store", "--site") == ["greet"]
    assert values("checkpoints", "fork") == ["saved"]
    assert values("sites", "fork", "missing", "--site") == values("sites", "fork", "s3://a/b", "--site") == []
    assert arw("completion", "zsh").stdout == (ROOT / "completions/_agentrewind").read_text()
    arw("completion", "bash", "extra", status=2)


TYPED = {
    "agentrewind repl": "replay",
    "arw replay ref": "replay refund",
    "agentrewind timeline ref": "timeline refund",
    "agentrewind replay --dri": "replay --drift",
    "agentrewind replay --drift pass": "replay --drift passthrough",
    "agentrewind replay --drift=wa": "replay --drift=warn",
    "agentrewind replay refund --break sa": "replay refund --break saved",
    "agentrewind fork refund --site=dec": "fork refund --site=decide",
    "agentrewind fork refund --site plan:f": "fork refund --site plan:first",
    "agentrewind fork refund --site x": f"fork refund --site '{HOSTILE}'",
    "agentrewind fork --store 'my store' wel": "fork --store 'my store' welcome",
    "agentrewind inspect --kind tool": "inspect --kind tool_call",
    "agentrewind search prom": "search promote",
    "agentrewind plugins check --sam": "plugins check --sample",
    "agentrewind inspect agent.": "inspect agent.py",
    "agentrewind record -- cat agent.": "record -- cat agent.py",
}
STARTS = {
    "bash": (["--norc"], 'eval "$(agentrewind completion bash)"'),
    "zsh": (["-f"], 'autoload compinit; compinit -u -D; eval "$(agentrewind completion zsh)"'),
    "zsh-fpath": (["-f"], f"fpath=({ROOT}/completions $fpath); autoload compinit; compinit -u -D"),
    "fish": (["--no-config"], "set fish_autosuggestion_enabled 0; agentrewind completion fish | source"),
}


@pytest.mark.slow
@pytest.mark.parametrize("shell", STARTS)
def test_tab_in_a_real_shell(sessions, shell):
    """Each completed line is run with `./show` in front, which writes down the words that the shell made of it."""
    Path("show").write_text('#!/bin/sh\nshift; printf "%s\\n" "$@" > words; echo "sh""own"\n')
    Path("show").chmod(0o755)
    flags, setup = STARTS[shell]
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [program(shell.partition("-")[0]), *flags, "-i"],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env=os.environ | {"TERM": "dumb" if shell == "fish" else "xterm"},
        start_new_session=True,
        preexec_fn=lambda: os.close(os.open(os.ttyname(0), os.O_RDWR)),
    )

    def run(keys):
        os.write(ours, keys.encode())
        screen = b""
        while b"shown" not in screen or select.select([ours], [], [], 0.2)[0]:
            assert select.select([ours], [], [], 60)[0], screen
            screen += os.read(ours, 65536)
        return [word.rstrip("=") for word in Path("words").read_text().splitlines()]

    try:
        run(f"{setup}; {'bindkey -e; ' * shell.startswith('zsh')}./show a\n")
        found = {typed: run(f"{typed}\t\x01./show \n") for typed in TYPED}
    finally:
        process.kill()
        process.wait()
    assert found == {typed: shlex.split(line) for typed, line in TYPED.items()}
    assert not Path("pwned").exists()
