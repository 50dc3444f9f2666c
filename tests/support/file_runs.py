"""A small agent whose steps are shell scripts, for tests of what a run did to files."""

import json
import sys
from pathlib import Path

from agentrewind.plugin import Reply, ToolRequest
from support.tracked_runs import GIT, shell
from support.upstream import prompt_of

AGENT = """\
import json, subprocess, sys
sys.path.insert(0, {support!r})
from client import message

messages = [{{"role": "system", "content": "Work."}}, {{"role": "user", "content": "Do the task"}}]
while calls := (answer := message(messages)).get("tool_calls"):
    subprocess.run(["sh", "-ec", json.loads(calls[0]["function"]["arguments"])["command"]], check=True)
    messages += [answer, {{"role": "tool", "tool_call_id": calls[0]["id"], "content": "done"}}]
"""


def scripted(scripts):
    """An `answer` that asks for script N at step N."""

    def answer(request):
        done = sum(message.role == "tool" for message in prompt_of(request).messages)
        if done >= len(scripts):
            return "Done."
        script = scripts[done].replace("git ", f"{GIT} ")
        return Reply(tool_calls=[ToolRequest(id=f"call_{done}", name="bash", args={"command": script})])

    return answer


def record_steps(cli, upstream, scripts, *flags, id="run", **options):
    upstream.answer = scripted(scripts)
    source = AGENT.format(support=str(Path(__file__).parent))
    return cli("record", "--id", id, *flags, "--", sys.executable, "-Bc", source, **options)


def repository(folder, script):
    """Makes a repository with one commit, of what the script writes."""
    folder.mkdir(exist_ok=True)
    shell(folder, f"git init -q --template=\n{script}\ngit add -A\ngit commit -qm Start")
    return folder


def edit_journal(session, change):
    """`change` takes the list of the journal's entries, as JSON."""
    path = session / "workspace.jsonl"
    entries = [json.loads(line) for line in path.read_text().splitlines()]
    change(entries)
    path.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
