"""Sessions that hold everything a report shows, and the data inside a report."""

import json
import re

from agentrewind_cli.session.events import Checkpoint, Entropy, Failure, FileChange, Message, Note, ToolCall
from support.agents import record
from support.forks import CONVERSATION, echo
from support.sessions import agent_run, write_session


def data_of(path):
    (source,) = re.findall(r'<script id="data" type="application/json">(.*?)</script>', path.read_text("utf-8"), re.S)
    return json.loads(source)


def text_of(data, number):
    stored = data["texts"][number]
    if isinstance(stored, str):
        return stored

    bases = {part[0] for part in stored if not isinstance(part, str)}
    units = {base: text_of(data, base).encode("utf-16-le", "surrogatepass") for base in bases}

    def borrowed(base, start, end):
        return units[base][2 * start : 2 * end].decode("utf-16-le", "surrogatepass")

    return "".join(part if isinstance(part, str) else borrowed(*part) for part in stored)


def write_shop(cli, id="shop", answer="Refunded.", words="gold plan"):
    """Steps: 0 and 1 model calls, 2 a failure, 3 an `rm`, 4 an edit in another lane, 5 a draw, 6 state, 7 a message.

    `words` is in every field that a program or a model can fill.
    """
    calls = agent_run(("lookup", {"id": 7, words: words}, words), answer, site=words)
    change = FileChange(path=f"{words}.py", action="edit", edits=[("old", words, False)])
    events = [
        *calls,
        ToolCall(name="pay", args={"usd": 9}, error=Failure(message=f"declined: {words}")),
        ToolCall(name="bash", args={"command": "rm notes.txt"}, result=words),
        ToolCall(name=words, args=words, changes=[change], lane=words),
        Note(text=words, data=[words]),
        Entropy(source="uuid", value=words),
        Checkpoint(name=words, state={"plan": words}),
        Message(role="user", text=words),
    ]
    for place, event in enumerate(events):
        event.time, event.duration_ms = 1_767_225_600_000 + 1000 * place, 900
    return write_session(cli.store / id, events, title=words, tags=[words], command=["agent", words], project=words)


def run_search(cli, upstream):
    """Searches the new session `run` to depth 2, where `bold` then `calm` wins."""
    upstream.answer = echo
    record(cli, CONVERSATION)
    candidates = ["--candidate", "Calm::calm", "--candidate", "Bold::bold"]
    goal = ["--goal-contains", "calm/m(bold/m(", "--max-depth", 2, "--stop-score", 1]
    return cli.json("search", "run", "--step", 1, *candidates, *goal)
