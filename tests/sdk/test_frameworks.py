"""Real agent frameworks with a wrapped tool, and the adapters."""

import os
from pathlib import Path

import pytest

from agentrewind.plugin import Reply, ToolRequest
from support.agents import events, replay_report
from support.frameworks import AGENT_PACKAGES
from support.installs import python_with
from support.upstream import prompt_of

pytestmark = pytest.mark.slow

PRELUDE = """
from __future__ import annotations
import asyncio, dataclasses, os
import agentrewind

@dataclasses.dataclass
class Receipt:
    number: int

def pay(order):
    with open("ledger", "a") as ledger:
        print(order, file=ledger)
    return Receipt(os.getpid())
"""
LANGGRAPH = """
from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.runnables import RunnableConfig
from langchain_openai import ChatOpenAI
from agentrewind.langgraph import RewindCallback

@tool
@agentrewind.tool
def refund(order: int, runtime: ToolRuntime, config: RunnableConfig) -> Receipt:
    "Refunds an order."
    return pay(order)

graph = create_agent(ChatOpenAI(model="m"), [refund])
question, config = {"messages": [("user", "Refund 7")]}, {"callbacks": [RewindCallback()]}
"""
AUTOGEN = """
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core import CancellationToken
from autogen_ext.models.openai import OpenAIChatCompletionClient
from agentrewind.autogen import instrument

@agentrewind.tool
async def refund(order: int, cancellation_token: CancellationToken) -> Receipt:
    "Refunds an order."
    return pay(order)

client = OpenAIChatCompletionClient(model="gpt-4o")
clerk = instrument(AssistantAgent("clerk", client, tools=[refund], reflect_on_tool_use=True))
"""
ROUND = ["model_call model", "checkpoint model", "tool_call refund", "checkpoint tools"]
ROUND += ["model_call model", "checkpoint model"]
TURN = ["model_call clerk", "tool_call refund", "model_call clerk", "checkpoint clerk"]
PLAIN = ["model_call ", "tool_call refund", "model_call "]
AGENTS = {
    "langgraph": (LANGGRAPH + "print(graph.invoke(question, config)['messages'][-1].content)", ROUND),
    "langgraph-async": (LANGGRAPH + "print(asyncio.run(graph.ainvoke(question, config))['messages'][-1].text)", ROUND),
    "openai-agents": (
        """
from agents import Agent, RunContextWrapper, Runner, function_tool

@function_tool
@agentrewind.tool
async def refund(context: RunContextWrapper, order: int) -> Receipt:
    "Refunds an order."
    return pay(order)

print(Runner.run_sync(Agent(name="clerk", model="m", tools=[refund]), "Refund 7").final_output)
""",
        PLAIN,
    ),
    "pydantic-ai": (
        """
from pydantic_ai import Agent, RunContext

agent = Agent("openai:gpt-4o")

@agent.tool
@agentrewind.tool
def refund(context: RunContext, order: int) -> Receipt:
    "Refunds an order."
    return pay(order)

print(agent.run_sync("Refund 7").output)
""",
        PLAIN,
    ),
    "autogen": (AUTOGEN + "print(asyncio.run(clerk.run(task='Refund 7')).messages[-1].content)", TURN),
    "autogen-team": (
        AUTOGEN
        + """
team = RoundRobinGroupChat([clerk, instrument(AssistantAgent("critic", client))], max_turns=2)
print(asyncio.run(team.run(task="Refund 7")).messages[-2].content)
""",
        [*TURN, "model_call critic", "checkpoint critic"],
    ),
}


@pytest.fixture
def record(cli):
    """Inside a run the SDK needs only lazy-loader, so the frameworks' environment can use the checkout."""
    cli.env["PYTHONPATH"] = Path(__file__).parents[2]

    def run(source, packages=AGENT_PACKAGES):
        (cli.folder / "agent.py").write_text(PRELUDE + source)
        return cli("record", "--id", "run", "--", python_with(*packages), "agent.py").stdout

    return run


def steps(cli):
    return [f"{event.kind} {getattr(event, 'name', event.site)}" for event in events(cli) if event.numbered]


def clerk(request):
    prompt = prompt_of(request)
    if prompt.tools and prompt.messages[-1].role != "tool":
        return Reply(tool_calls=[ToolRequest(name="refund", args={"order": 7}, id=f"call_{os.urandom(4).hex()}")])
    return f"Done: {prompt.messages[-1].content}"


@pytest.mark.parametrize("framework", AGENTS)
def test_an_agent_with_a_tool_replays_strictly(cli, in_place, upstream, record, framework):
    source, expected = AGENTS[framework]
    upstream.answer = clerk
    recorded = record(source)
    calls = len(upstream.requests)
    replayed = replay_report(cli, env=dict.fromkeys(upstream.env))

    assert recorded.startswith("Done:") and "number" in recorded
    assert (replayed.stdout, replayed.report["blocked"], len(upstream.requests)) == (recorded, [], calls)
    assert (cli.folder / "ledger").read_text() == "7\n"
    assert steps(cli) == expected
    assert "not wrapped" not in replayed.stderr


FAN_OUT = """
import operator, threading
from typing import Annotated, TypedDict
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph
from langgraph.types import Send
from agentrewind.langgraph import RewindCallback

class State(TypedDict):
    votes: Annotated[list, operator.add]
    verdict: object

model = ChatOpenAI(model="m")
graph = StateGraph(State)
graph.add_node("vote", lambda state: {"votes": [model.invoke("Vote").content]})
graph.add_node("count", lambda state: {"verdict": [os.environ.get("RULE", "majority"), threading.Lock()]})
graph.add_conditional_edges(START, lambda state: [Send("vote", state)] * 4).add_edge("vote", "count")
print(graph.compile().invoke({}, {"callbacks": [RewindCallback()]})["votes"])
"""


def test_langgraph_branches_keep_their_own_answers_and_a_changed_node_is_drift(cli, upstream, record):
    recorded = record(FAN_OUT)
    drifted = replay_report(cli, env={"RULE": "veto"}, status=3)

    assert cli("replay", "run").stdout == recorded
    assert sorted(event.lane for event in events(cli) if event.kind == "model_call") == [f"vote.{n}" for n in range(4)]
    assert drifted.report["drifts"][0]["differences"][0]["path"] == "$.verdict[0]"


CHAIN = """
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI
from agentrewind.langchain import RewindCallback

model, config = ChatOpenAI(model="m"), {"callbacks": [RewindCallback(checkpoints=["triage"])]}
triage = (ChatPromptTemplate([("user", "Sort {ticket}")]) | model).with_config(run_name="triage")
chain = triage | (lambda message: message.content) | model.with_config(run_name="reply")

async def main():
    async for chunk in chain.astream({"ticket": 3}, config):
        print(chunk.content, end="")
    await model.with_config(run_name="direct").ainvoke("Hi", config)
    await model.ainvoke("With no callback")

print(chain.invoke({"ticket": 1}, config).content)
asyncio.run(main())
"""


def test_langchain_names_become_sites_and_checkpoints(cli, upstream, record):
    assert record(CHAIN) == cli("replay", "run").stdout
    assert steps(cli) == [
        *["model_call triage", "checkpoint triage", "model_call reply"] * 2,
        *["model_call direct", "model_call "],
    ]


OTHER_LOOPS = """
import aiohttp, httpx, trio

url, body = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"model": "m", "messages": []}

@agentrewind.tool
async def under_trio():
    async with httpx.AsyncClient() as client:
        return (await client.post(url, json=body)).text

@agentrewind.site("aiohttp")
async def main():
    async with aiohttp.ClientSession() as session, session.post(url, json=body) as response:
        return await response.text()

print(trio.run(under_trio), asyncio.run(main()))
"""


def test_aiohttp_httpx_and_trio(cli, upstream, record):
    assert record(OTHER_LOOPS, ("aiohttp", "httpx", "trio", "lazy-loader")) == cli("replay", "run").stdout
    assert [(event.site, event.parent is not None) for event in events(cli) if event.numbered] == [
        ("under_trio", False),
        ("", True),
        ("aiohttp", False),
    ]
