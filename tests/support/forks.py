"""Programs and providers whose later turns depend on the earlier ones."""

import json

from agentrewind.plugin import Reply, ToolRequest
from support.agents import events
from support.upstream import prompt_of

CONVERSATION = """
    history = [{"role": "system", "content": os.environ.get("PROMPT", "plain")}]
    for turn in range(int(os.environ.get("TURNS", 3))):
        history.append({"role": "user", "content": f"turn {turn}"})
        history.append({"role": "assistant", "content": ask(history, headers={"x-agentrewind-site": f"s{turn}"})})
        print(history[-1]["content"])
"""

WRAPPED_TOOLS = """
    def boundary(path, body):
        response = send(f"{os.environ['AGENTREWIND_URL']}/v1/{path}", body)
        answer = json.loads(response.read() or "null")
        if response.status >= 400:
            sys.exit(9)
        return answer

    def tool(name, args, inside=lambda headers: None):
        begun = boundary("tool/begin", {"name": name, "args": args})
        if begun["action"] != "run":
            return begun.get("result")
        with open("effects", "a") as file:
            file.write(name + "\\n")
        result = inside({"x-agentrewind-parent": str(begun["id"])}) or f"{name} done"
        boundary("tool/end", {"id": begun["id"], "result": result})
        return result
"""

SUPPORT_AGENT = """
    history = [{"role": "system", "content": "refund"}, {"role": "user", "content": "order 7"}]
    while (answer := message(history)).get("tool_calls"):
        history.append(answer)
        for call in answer["tool_calls"]:
            result = tool(call["function"]["name"], json.loads(call["function"]["arguments"]))
            history.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
    print(answer["content"])
"""
PLAIN_TOOLS = """
    tool = lambda name, args: f"{name} done"
"""


def echo(request):
    """Names the system prompt and the model, and repeats the previous answer."""
    prompt = prompt_of(request)
    earlier = [message.content for message in prompt.messages if message.role == "assistant"]
    return f"{prompt.messages[0].content}/{prompt.model}({''.join(earlier[-1:])})"


def support_desk(request):
    """Looks the order up, calls the tool that the system prompt names, and reports the results."""
    prompt = prompt_of(request)
    results = [message.content for message in prompt.messages if message.role == "tool"]
    if len(results) > 1:
        return " + ".join(results)
    name = prompt.messages[0].content if results else "look_up"
    return Reply(tool_calls=[ToolRequest(name=name, args={"order": 7}, id=f"call_{len(results)}")])


def fork(cli, *flags, parent="run", id="child", **options):
    return cli.json("fork", parent, "--id", id, *flags, **options)


def provenances(cli, id="child"):
    return [event.provenance for event in events(cli, id) if event.numbered]


def effects(cli):
    return (cli.folder / "effects").read_text().split()


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path


class Relay:
    """Ends with `solved`, unless an answer on the way was `lost`, as that of the turn `fault` is."""

    def __init__(self, turns, fault):
        self.turns, self.fault = turns, fault

    def __call__(self, request):
        earlier = [message.content for message in prompt_of(request).messages if message.role == "assistant"]
        if "lost" in earlier or len(earlier) == self.fault:
            return "lost"
        return "solved" if len(earlier) == self.turns - 1 else "fine"
