import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from agentrewind_cli.commands.starters import FOLDER
from support.agents import events, node_agent, replay_report, stored_bytes
from support.installs import node_packages

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("in_place"),
    pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed"),
]

PRELUDE = """
import { appendFileSync } from "node:fs";
import { execFileSync } from "node:child_process";
import { inspect } from "node:util";
import { tool, site, lane, uuid, clock, random, env, note, checkpoint, mode, childEnv } from "./agentrewind.cjs";
import { registerSerializer, DriftError, GatewayError } from "./agentrewind.cjs";
const effect = (text) => appendFileSync("effects", text);
const show = (value) => console.log(inspect(value, { depth: 9, breakLength: Infinity }));
"""
REFUND = """
const refund = tool(process.env.TOOL ?? "refund", async ({ order }) => (effect("x"), { order, id: Math.random() }));
show(await refund({ order: 7 }).catch((error) => error.name));
"""


def program(source):
    shutil.copy(FOLDER / "agentrewind.cjs", ".")
    return node_agent(PRELUDE + source, "agent.mjs")


def round_trip(cli, source, **options):
    """The recorded output, which a replay must repeat with no effect."""
    output = cli("record", "--id", "run", "--", *program(source), **options).stdout
    Path("effects").touch()
    effects = Path("effects").read_text()
    assert cli("replay", "run").stdout == output
    assert Path("effects").read_text() == effects
    return output


def steps(cli):
    return [event for event in events(cli) if not getattr(event, "automatic", False)]


def test_a_tool_runs_once_and_another_tool_is_drift(cli):
    round_trip(cli, REFUND)
    [call] = events(cli)
    assert (call.name, call.args, call.site) == ("refund", {"order": 7}, "refund")
    assert cli("replay", "run", env={"TOOL": "charge"}, status=3).stdout == "'DriftError'\n"
    assert Path("effects").read_text() == "x"


def test_values_come_back_as_they_were(cli):
    source = """
        class Money { constructor(cents) { this.cents = cents; } }
        registerSerializer(Money, (money) => money.cents, (cents) => new Money(cents));
        const values = [
          undefined, null, -0, NaN, -Infinity, 2n ** 70n, new Date(5), Buffer.from([0, 255]), new Uint8Array([1]),
          new Map([[1, new Set([new Money(2n)])]]), { a: undefined, b: [undefined] }, { $date: "mine" }, { $bytes: 1 },
          { $bytes: "!" }, JSON.parse('{"__proto__": {"a": 1}}'), "\\ud800 é", 2 ** 70, 0.1,
        ];
        const get = tool("get", (index) => values[index]);
        for (const index of values.keys()) show(await get(index));
        console.log(String(await tool("url", () => new URL("http://a.example/b"))()));
    """
    alone = subprocess.run(program(source), capture_output=True, text=True, check=True)
    assert round_trip(cli, source) == alone.stdout


def test_a_value_that_cannot_be_recorded_is_named(cli):
    source = """
        class Socket {}
        const loop = {}; loop.self = loop;
        const say = (error) => console.log(error.name, error.message);
        await tool("open", () => ({ pool: [new Socket()] }))().catch(say);
        await tool("walk", () => effect("x"))({ loop }).catch(say);
        await tool("ai", ({ city }) => city, { args: (input) => input })({ city: "Oslo" }, new Socket()).then(show);
    """
    first, second, third = round_trip(cli, source).splitlines()
    assert "SerializationError Cannot record the result of open.pool[0], which is of the type Socket." in first
    assert "the arguments of walk.loop.self: it contains itself" in second
    assert (third, Path("effects").read_text()) == ("'Oslo'", "")


def test_errors_replay_as_errors_of_their_class(cli):
    source = """
        class Declined extends RangeError {
          constructor(code) { super(`declined: ${code}`, { cause: new TypeError("why") }); this.code = code; }
        }
        const missing = Object.assign(new Error("gone"), { name: "Missing", code: "ENOENT" });
        for (const thrown of [new Declined(51), missing, new DOMException("stop", "AbortError"), "text", undefined]) {
          await tool("pay", () => { effect("x"); throw thrown; }, { errors: [Declined] })().then(show, (error) =>
            show([error instanceof Declined, error?.name, error?.message ?? error, error?.code, `${error?.cause}`]));
        }
    """
    assert round_trip(cli, source).splitlines() == [
        "[ true, 'RangeError', 'declined: 51', 51, 'TypeError: why' ]",
        "[ false, 'Missing', 'gone', 'ENOENT', 'undefined' ]",
        "[ false, 'AbortError', 'stop', 20, 'undefined' ]",
        "[ false, undefined, 'text', undefined, 'undefined' ]",
        "[ false, undefined, undefined, undefined, 'undefined' ]",
    ]


def test_streams(cli):
    source = """
        const count = tool(async function* count(fails) {
          try { effect("x"); yield 1; yield new Date(2); if (fails) throw new TypeError("late"); yield 3; }
          finally { effect("."); }
        });
        for await (const item of count(false)) show(item);
        try { for await (const item of count(true)) show(item); } catch (error) { show(error instanceof TypeError); }
        for await (const item of count(0)) if (item !== 1 || process.env.EARLY) break;
        for await (const item of tool("plain", function* () { yield "a"; })()) show(item);
    """
    date = "1970-01-01T00:00:00.002Z"
    assert round_trip(cli, source).split() == ["1", date, "3", "1", date, "true", "'a'"]
    assert Path("effects").read_text() == "x.x.x."
    assert "after 1 of 2" in cli("replay", "run", env={"EARLY": "1"}, status=3).stderr


def test_draws_notes_and_checkpoints(cli):
    source = """
        show([uuid(), clock(), random(), env("SHOP_TOKEN"), env("UNSET", "fallback")]);
        note("routed", { to: "billing" });
        try { checkpoint("cart", { items: process.env.ITEMS ?? "1" }); }
        catch (error) { show(error instanceof DriftError); }
        console.error(mode());
    """
    assert "'tok-0123456789abcdef', 'fallback'" in round_trip(cli, source, env={"SHOP_TOKEN": "tok-0123456789abcdef"})
    assert [event.kind for event in events(cli)] == ["entropy"] * 5 + ["note", "checkpoint"]
    assert b"tok-0123456789abcdef" not in stored_bytes(cli.store)
    changed = cli("replay", "run", env={"ITEMS": "2"}, status=3)
    assert changed.stdout.endswith("true\n") and changed.stderr.startswith("replay\n")


def test_sites_and_lanes_follow_concurrent_work_into_fetch(cli, upstream):
    source = """
        const work = (name) => lane(name, () => site(`é ${name}`, async () => {
          await new Promise((resolve) => setTimeout(resolve, name === (process.env.SLOW ?? "a") ? 200 : 0));
          return ask("same");
        }));
        show(await Promise.all([work("a"), work("b")]));
        await site("outer", () => ask("named", { "X-AgentRewind-Site": "mine" }));
    """
    output = round_trip(cli, source)
    assert sorted((event.site, event.lane) for event in steps(cli)) == [("mine", "0"), ("é a", "a"), ("é b", "b")]
    assert cli("replay", "run", env={"SLOW": "b"}).stdout == output


def test_what_happens_inside_a_tool_is_not_asked_for_again(cli, upstream):
    source = """
        const draw = () => Math.random();
        const both = () => draw();
        const research = tool("research", async () => {
          execFileSync("agentrewind", ["draw", "uuid"], { env: childEnv() });
          return [both(), uuid(), await ask("inner"), await tool("nested", () => 1)()];
        });
        show(await research());
        show(await ask(`outer ${both()}`));
    """
    round_trip(cli, source)
    assert [event.parent is None for event in sorted(steps(cli), key=lambda event: event.step)] == [
        True,
        *[False] * 4,
        True,
    ]


def test_a_fork_can_replace_a_result(cli):
    round_trip(cli, REFUND)
    assert cli("fork", "run", "--step", "0", "--tool-result", '{"order": "none"}').stdout == "{ order: 'none' }\n"


def test_a_scrubbed_environment_still_finds_the_run(cli):
    command = ["env", "-i", shutil.which("node"), *program(REFUND)[1:]]
    first = cli("record", "--id", "run", "--", *command)
    assert replay_report(cli).stdout == first.stdout and Path("effects").read_text() == "x"


def test_transparent_with_no_run_and_failing_with_no_gateway(cli):
    source = """
        const shop = { rate: 2, price: tool("price", function (units) { effect("x"); return units * this.rate; }) };
        const attempt = async (action) => { try { return await action(); } catch (error) { return error.name; } };
        for (const action of [() => shop.price(4), () => uuid().length, () => checkpoint("c"), () => note("n"), mode])
          show(await attempt(action));
    """

    def run(url):
        environ = os.environ | {"AGENTREWIND_URL": url}
        return subprocess.run(program(source), env=environ, capture_output=True, text=True, check=True).stdout.split()

    assert run("") == ["8", "36", "undefined", "undefined", "undefined"]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert run(f"http://127.0.0.1:{closed.getsockname()[1]}/token") == ["'GatewayError'"] * 5
    assert run("nonsense") == ["'GatewayError'"] * 5
    assert Path("effects").read_text() == "x"


def test_the_official_sdk_gets_sites_and_belongs_to_its_tool(cli, upstream):
    os.symlink(node_packages("openai@6"), "node_modules")
    source = """
        const client = new (await import("openai")).default();
        const respond = async (input) => (await client.responses.create({ model: "m", input })).output_text;
        show([await site("decide", () => respond("outer")), await tool("research", respond)("inner")]);
    """
    assert round_trip(cli, source) == "[ 'answer 1', 'answer 2' ]\n"
    calls = [event for event in events(cli) if event.kind == "model_call"]
    assert [(call.site, call.parent is None) for call in calls] == [("decide", True), ("", False)]


def test_commonjs(cli):
    shutil.copy(FOLDER / "agentrewind.cjs", ".")
    command = node_agent('require("./agentrewind.cjs").tool("roll", Math.random)().then(console.log);')
    assert cli("record", "--", *command).stdout == cli("replay", "latest").stdout != ""
