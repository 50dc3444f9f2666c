"""Stands in for Claude Code: its files, its screen and its requests. It runs with `python -I`, so no shim helps."""

import json
import os
import re
import sys
import termios
import tty
import urllib.request
from pathlib import Path

OWN = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
STATE = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json"
PROJECT = OWN / "projects" / re.sub(r"[^a-zA-Z0-9]", "-", os.getcwd())


def read(path):
    return path.read_text() if path.exists() else ""


def append(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)


def ask(messages, entry):
    system = [f"x-anthropic-billing-header: cc_version=1; cc_entrypoint={entry};", read(OWN / "CLAUDE.md")]
    system.append(read(PROJECT / "memory" / "MEMORY.md"))
    body = {"model": "m", "max_tokens": 9, "system": [{"type": "text", "text": text} for text in system]}
    body |= {"messages": messages, "tools": [{"name": name, "input_schema": {}} for name in ("Touch", "Other")]}
    url, headers = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", {"content-type": "application/json"}
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        messages.append({"role": "assistant", "content": json.load(response)["content"]})
    return messages[-1]["content"][-1]


def print_mode():
    log = max(PROJECT.glob("*.jsonl"), key=os.path.getmtime) if "--continue" in sys.argv else PROJECT / "new.jsonl"
    print(ask([{"role": "user", "content": read(log) + "Hello"}], "sdk-cli")["text"])
    print(read(OWN / ".credentials.json"), *sorted(os.listdir(OWN)), file=sys.stderr)
    for path in log, OWN / "CLAUDE.md", OWN / "history.jsonl", PROJECT / "memory" / "MEMORY.md", STATE:
        if path != OWN / "CLAUDE.md" or os.environ.get("EDIT_SETTINGS"):
            append(path, f"{os.getcwd()}\n" if path == log else " ")


def typed(screen):
    keys = ""
    while not keys.endswith("\r"):
        print(f"\x1b[2J\x1b[H{screen}{keys}".replace("\n", "\r\n"), end="", flush=True)
        keys += re.sub(r"\x1b\[20[01]~", "", os.read(0, 4096).decode())
    return keys.strip()


def at_a_terminal():
    messages, said = [], ""
    approved = json.loads(read(STATE) or "{}").get("customApiKeyResponses", {}).get("approved", [])
    if os.environ["ANTHROPIC_API_KEY"][-20:] not in approved or os.environ.get("ASK_AT_START"):
        typed("Shall I use this key?\n❯ 2. No")
    while (prompt := typed(f"{said}\n❯\xa0")) != "/exit":
        if prompt:
            messages.append({"role": "user", "content": prompt})
            while (answer := ask(messages, "cli"))["type"] == "tool_use":
                typed("Do you want to proceed?\n❯ 1. Yes\n")
                result = {"type": "tool_result", "tool_use_id": answer["id"], "content": "ok"}
                messages.append({"role": "user", "content": [result]})
            said = answer["text"]


if "-p" in sys.argv:
    print_mode()
else:
    modes = termios.tcgetattr(0)
    tty.setraw(0)
    at_a_terminal()
    termios.tcsetattr(0, termios.TCSANOW, modes)
