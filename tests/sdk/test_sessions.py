"""A session read from Python says what the commands say."""

import json
from pathlib import Path

import msgspec

import agentrewind


def test_a_log_has_the_steps_of_inspect_and_the_prompt_of_context(cli):
    said = [("user", "Hi"), ("assistant", "Hello"), ("user", "Again"), ("assistant", "Hello again")]
    lines = [
        {"type": role, "sessionId": "s", "uuid": str(n), "message": {"id": str(n), "role": role, "content": text}}
        for n, (role, text) in enumerate(said)
    ]
    Path("log.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    cli("annotate", "log.jsonl", "--step", 1, "Curt.")

    session = agentrewind.open_session("log.jsonl")

    assert json.loads(msgspec.json.encode(session.steps)) == cli.json("inspect", "log.jsonl", "--include-thinking")
    prompt = session.prompt(session.model_calls[-1].step)
    assert [(message.role, message.content) for message in prompt.messages] == said[:3]
