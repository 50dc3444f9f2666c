"""The built-in commands. `NAME` is the function `command` in `NAME_cmd.py`, which may return an exit status."""

from importlib import import_module

import click

SECTIONS: dict[str, dict[str, str]] = {
    "Record and replay": {
        "demo": "Try the main features, with no key and no network.",
        "quickstart": "Print a starter agent, plugin or skill.",
        "record": "Run a command and record its model calls.",
        "replay": "Run a recorded command again, offline.",
        "serve": "Run the gateway alone, for services and containers.",
        "ignore": "Declare noise that should not count as drift.",
    },
    "Inside a run": {
        "exec": "Run a command as a recorded tool.",
        "draw": "Print a recorded UUID, time, random number or variable.",
        "note": "Add a note to the recording.",
        "checkpoint": "Record state that a replay must reach again.",
        "mcp": "Record or replay an MCP server.",
    },
    "Explore": {
        "fork": "Replay to a step, change something and continue live.",
        "search": "Try many forks and keep the best.",
        "bisect": "Find the step that broke a run.",
        "compare": "Send the recorded requests live and compare the answers.",
        "verify": "Replay every recording as a regression test.",
    },
    "Read": {
        "list": "List the sessions in a store.",
        "logs": "List coding agents' logs on this machine.",
        "inspect": "Show a session's steps.",
        "context": "Show what the model was sent at a step.",
        "tool": "Show one tool call.",
        "entropy": "Show one clock, UUID, random or environment draw.",
        "diff": "Compare two steps or two sessions.",
        "stats": "Count calls, tokens and cost, and find anomalies.",
        "grep": "Search sessions for text.",
        "tui": "Browse sessions in the terminal.",
        "report": "Write one HTML file to share.",
        "annotate": "Attach a comment to a step.",
        "rollback": "Undo what an agent did to files, or preview that.",
    },
    "Files": {
        "changes": "Print what a run changed in files, as a patch.",
        "blame": "Show the step that wrote each line of a file.",
        "checkout": "Write the files of one step into a new folder.",
        "hooks": "Take snapshots while you use a coding agent as usual.",
        "resume": "Start a coding agent again at a step of its log.",
    },
    "Manage": {
        "doctor": "Check a session or a whole store.",
        "pack": "Write a session as one file, without its vault.",
        "unpack": "Extract a file that `pack` wrote.",
        "gc": "Drop the snapshots and scratch copies that nothing uses.",
        "import": "Copy a log or another recorder's file into the store.",
        "export": "Write a session in another format.",
        "plugins": "List and check plugins.",
        "schema": "Print a JSON Schema.",
        "completion": "Print a shell completion script.",
    },
}
SUMMARIES = {name: summary for commands in SECTIONS.values() for name, summary in commands.items()}
ALIASES = {"ls": "list", "timeline": "inspect", "prompt": "context"}


def load_command(name: str) -> click.Command:
    command: click.Command = import_module(f"agentrewind_cli.commands.{name}_cmd").command
    return command
