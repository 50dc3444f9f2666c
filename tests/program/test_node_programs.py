"""Programs on real Node libraries, as people write them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from agentrewind.plugin import Reply, ToolRequest
from support.agents import NODE_PRELUDE
from support.installs import node_packages
from support.upstream import prompt_of

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")]

GRAPH = """
import { createAgent, tool } from "langchain";
import { ChatOpenAI } from "@langchain/openai";
import { InMemoryStore, MemorySaver } from "@langchain/langgraph";
import jwt from "jsonwebtoken";

const store = new InMemoryStore();
async function remember({ fact }) {
  await store.put(["facts"], crypto.randomUUID(), { fact });
  return JSON.stringify(await store.search(["facts"]));
}
const schema = { type: "object", properties: { fact: { type: "string" } } };
const configuration = { baseURL: new URL(process.env.OPENAI_BASE_URL).href };
const model = new ChatOpenAI({ model: "gpt-4o-mini", configuration });
const tools = [tool(remember, { name: "remember", schema })];
const agent = createAgent({ model, tools, checkpointer: new MemorySaver() });
const thread = { configurable: { thread_id: "1" } };
const token = jwt.sign({ exp: Math.floor(Date.now() / 1000) + 600 }, "a key");
let content = "Hello";
for (let turn = 0; turn < 2; turn++) {
  const { messages } = await agent.invoke({ messages: [{ role: "user", content }] }, thread);
  const { config, createdAt } = await agent.graph.getState(thread);
  content = [messages[0].id, config.configurable.checkpoint_id, createdAt, jwt.verify(token, "a key").iat].join();
  console.log(messages.at(-1).content, content);
}
"""
TICKETS = """
const ticket = () => `${crypto.randomUUID()} ${new Date().toISOString()} ${Math.random()}`;
exports.open = (name) => ask(`${name} ${ticket()}`);
"""
JEST_FILE = """
const { open } = require("./tickets");
test("a ticket", async () => expect(await open("NAME")).toMatch("answer"));
test("fake timers", () => {
  jest.useFakeTimers({ now: 0 });
  jest.advanceTimersByTime(864e5);
  const day = new Intl.DateTimeFormat("en", { timeZone: "UTC" }).format();
  expect([Date.now(), +new Date(), day]).toEqual([864e5, 864e5, "1/2/1970"]);
  jest.useRealTimers();
  expect(Date.now()).toBeGreaterThan(1e12);
});
test("spies", () => {
  jest.spyOn(Math, "random").mockReturnValue(0.5);
  jest.spyOn(Date, "now").mockReturnValue(7);
  expect([Math.random(), Date.now(), new Date()]).toEqual([0.5, 7, expect.any(Date)]);
  jest.restoreAllMocks();
});
test("a ticket after them", async () => expect(await open("NAME again")).toMatch("answer"));
"""


def test_a_graph_with_memory_replays_a_day_later_and_forks(cli, upstream):
    def answer(request):
        count = len(upstream.requests)
        if prompt_of(request).messages[-1].role == "tool":
            return f"answer {count}"
        return Reply(tool_calls=[ToolRequest(id=f"call_{count}", name="remember", args={"fact": "tea"})])

    upstream.answer = answer
    packages = ("langchain@1", "@langchain/core@1", "@langchain/openai@1", "@langchain/langgraph@1", "jsonwebtoken@9")
    os.symlink(node_packages(*packages), "node_modules")
    Path("agent.mjs").write_text(GRAPH)
    first = cli("record", "--id", "run", "--", "node", "agent.mjs").stdout

    assert cli("replay", "run").stdout == first
    command = ["faketime", "-f", "+1d", cli.executable, "replay", "run"]
    assert subprocess.run(command, env=os.environ | cli.env, capture_output=True, text=True, check=True).stdout == first
    assert cli("fork", "run", "--step", 2, "--system", "Be brief.").stdout == first.replace("answer 4", "answer 6")


def test_jest_replays_with_and_without_workers(cli, upstream):
    modules = node_packages("jest@30")
    os.symlink(modules, "node_modules")
    Path("package.json").write_text('{"jest": {"transform": {}}}')
    Path("tickets.js").write_text(NODE_PRELUDE + TICKETS)
    for name in ("one", "two"):
        Path(f"{name}.test.js").write_text(JEST_FILE.replace("NAME", name))
    jest = [modules / ".bin" / "jest", "--no-cache"]

    assert "8 passed" in cli("record", "--id", "run", "--", *jest, "--maxWorkers=2").stderr
    for flag in ("--maxWorkers=2", "--runInBand"):
        report = cli("replay", "run", "--", *jest, flag).stderr
        assert "4 steps, no drift" in report and "Warning" not in report


def test_jest_in_one_process_warns_of_nothing_and_each_file_keeps_its_draws(cli, upstream):
    modules = node_packages("jest@30")
    os.symlink(modules, "node_modules")
    Path("package.json").write_text('{"jest": {"transform": {}}}')
    Path("tickets.js").write_text(NODE_PRELUDE + TICKETS)
    for name in ("one", "two", "three"):
        Path(f"{name}.test.js").write_text(f'test("a ticket", () => require("./tickets").open("{name}"));')
    Path("order.js").write_text("""
        module.exports = class extends require("@jest/test-sequencer").default {
          sort = (tests) => tests.sort((a, b) => process.env.ORDER * a.path.localeCompare(b.path));
        };
    """)
    jest = [modules / ".bin" / "jest", "--no-cache", "--runInBand", "--testSequencer=./order.js"]

    recorded = cli("record", "--id", "run", "--", *jest, env={"ORDER": 1}).stderr
    replayed = cli("replay", "run", env={"ORDER": -1}).stderr
    assert "3 passed" in recorded and "3 steps, no drift" in replayed
    assert "Warning" not in recorded + replayed
