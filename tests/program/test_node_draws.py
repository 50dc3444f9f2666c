import json
import os
import shutil
import subprocess
import time
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from agentrewind_cli.session.events import Entropy
from support.agents import events, node_agent
from support.installs import node_packages, slow_but

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")]

IMPORTS = {
    "cjs": 'const { randomUUID, webcrypto } = require("node:crypto");',
    "mjs": 'import { randomUUID, webcrypto } from "node:crypto";',
}
DICE = """
function now() {
  return new Date().toISOString();
}
function prompt() {
  const cards = [1, 2, 3].map(Math.random);
  return [randomUUID(), webcrypto.randomUUID(), now(), Date.now(), Date(), Math.random(), cards].join(" ");
}
async function main() {
  for (let turn = 0; turn < 2; turn++) {
    const text = prompt();
    console.log(text, await ask(text));
  }
}
main();
"""


WAITER = """
const now = () => Date.now();
exports.waitFor = async (isReady, limit) => {
  const start = now();
  while (!isReady()) {
    if (now() - start > limit) return "timed out";
    await new Promise((wake) => setTimeout(wake, 1));
  }
  return "ready";
};
"""


def library(name, source, file="index.js", folder="node_modules"):
    root = Path(folder, name)
    root.mkdir(parents=True, exist_ok=True)
    (root / "package.json").write_text(json.dumps({"main": file}))
    (root / file).write_text(source)
    return root


def values_drawn(cli):
    return [value for event in events(cli) if isinstance(event, Entropy) for value in event.value]


def make_older(cli, days):
    """Moves the recording's start and its clock readings into the past."""
    folder = cli.store / "run"
    meta = json.loads((folder / "meta.json").read_text())
    meta["createdAt"] = (datetime.fromisoformat(meta["createdAt"]) - timedelta(days)).isoformat()
    (folder / "meta.json").write_text(json.dumps(meta))
    rows = [json.loads(line) for line in (folder / "events.jsonl").read_text().splitlines()]
    for row in rows:
        if row.get("source") == "clock":
            row["value"] = [value - days * 86_400_000 for value in row["value"]]
    (folder / "events.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def record(cli, source, name="agent.cjs"):
    return cli("record", "--id", "run", "--", *node_agent(source, name))


@pytest.mark.parametrize("kind", slow_but(IMPORTS, "mjs"))
def test_an_unmodified_program_replays_also_after_edits(cli, upstream, kind):
    first = record(cli, IMPORTS[kind] + DICE, f"agent.{kind}")
    assert cli("replay", "run", env={"TZ": "Asia/Tokyo"}).stdout == first.stdout
    logged = DICE.replace("  const cards", "  console.error(now(), Date.now(), Math.random());\n  const cards")
    for source in (logged, DICE.replace("cards", "deck").replace("text", "words"), DICE.replace("prompt", "build")):
        command = node_agent(f"\n\n{IMPORTS[kind]}\n{source}", f"edited.{kind}")
        assert cli("replay", "run", "--", *command).stdout == first.stdout


def test_transports_and_key_material_stay_live(cli, upstream):
    library("p-retry", "module.exports = () => Math.random();")
    library("node-forge", "module.exports = () => Math.random();")
    library("shop", "module.exports = function newIdempotencyKey() { return crypto.randomUUID(); };")
    library("keys", "module.exports = () => Buffer.from(crypto.getRandomValues(new Uint8Array(16))).toString('hex');")
    source = """
        const { randomBytes, randomInt } = require("crypto");
        const drawn = ["p-retry", "node-forge", "shop", "keys"].map((name) => require(name)());
        console.log(...drawn, randomBytes(16).toString("hex"), randomInt(1e12));
        ask("hello");
    """
    first, second = record(cli, source).stdout.split(), cli("replay", "run").stdout.split()
    assert len(first) == 6 and not set(first) & set(second)
    assert not values_drawn(cli)


def test_a_library_keeps_its_draws_through_an_upgrade(cli, upstream):
    old = """
        function newId() { return crypto.randomUUID(); }
        function stamp() { return new Date().toISOString(); }
        function shuffle() { return Array.from({ length: 2000 }, () => Math.random()).sort().slice(0, 2); }
        module.exports = () => [newId(), stamp(), shuffle()].join();
    """
    library("notes", old, "chunk-AB12CD34.js")
    first = record(cli, 'const text = require("notes")(); console.log(text); ask(text);')
    assert len(values_drawn(cli)) == 3

    edited = "const loadedAt = new Date(), name = crypto.randomUUID();\n" + old.replace("{ return", "{ return 0,")
    minified = " ".join(old.split()).replace("newId", "a").replace("stamp", "b").replace("length: 2000", "length: 2e3")
    for source in (edited, minified):
        shutil.rmtree("node_modules")
        root = library("notes", source, "chunk-ZY98XW76.js", "node_modules/.pnpm/notes@2.0.0/node_modules")
        Path("node_modules/notes").symlink_to(root.resolve())
        assert cli("replay", "run").stdout == first.stdout


def test_a_renamed_module_keeps_its_draws_and_a_copy_takes_none(cli, upstream):
    Path("prompts.cjs").write_text("exports.system = () => `${crypto.randomUUID()} ${Date.now()}`;")
    source = 'const { system } = require("./prompts.cjs");\nask(system());'
    record(cli, source)

    shutil.copy("prompts.cjs", "texts.cjs")
    cli("replay", "run", "--", *node_agent(f'require("./texts.cjs").system();\n{source}'))
    os.remove("prompts.cjs")
    cli("replay", "run", "--", *node_agent(source.replace("prompts", "texts")))


def test_a_rerun_has_one_clock_but_a_transport_that_may_go_live_has_the_real_one(cli, upstream):
    for name in ("tokens", "aws4"):
        library(name, "module.exports = () => Date.now();")
    source = """
        const readings = [Date.now()];
        if (process.env.MORE) {
          readings.push(require("tokens")(), performance.timeOrigin, require("vm").runInNewContext("Date.now()"));
          readings.push(Number(require("child_process").execFileSync("node", ["-p", "String(Date.now())"])));
          readings.push(require("aws4")());
        }
        console.log(readings.map((reading) => Math.round((Number(process.env.NOW) - reading) / 864e5) + 0).join());
        ask("hello");
    """
    record(cli, source)
    make_older(cli, days=3)
    env = {"MORE": 1, "NOW": time.time() * 1000}

    assert cli("replay", "run", env=env).stdout == "3,3,3,3,3,3\n"
    assert cli("fork", "run", "--step", 0, env=env).stdout == "3,3,3,3,3,0\n"


@pytest.mark.parametrize("reader", ["Date.now()", 'require("tokens")()'])
def test_time_does_not_go_back_after_the_fork_point(cli, upstream, reader):
    library("tokens", "module.exports = () => Date.now();")
    source = f"""
        const pause = () => new Promise((wake) => setTimeout(wake, 1500));
        const signLater = () => pause().then(() => {reader});
        (async () => {{
          const start = Date.now();
          const early = await (process.env.EARLY ? signLater() : 0);
          const asked = Date.now();
          const late = (await ask(`plan ${{asked}}`)) === "retry" ? await signLater() : 0;
          const checked = Date.now();
          console.log(start, asked, checked, checked >= Math.max(early, late));
        }})();
    """
    upstream.answer = lambda request: "go"
    first = record(cli, source).stdout.split()
    assert cli("replay", "run", env={"EARLY": 1}).stdout.split()[:3] == first[:3]
    assert cli("fork", "run", "--step", 0).stdout.split() == first

    early = cli("fork", "run", "--step", 0, env={"EARLY": 1}).stdout.split()
    upstream.answer = lambda request: "retry"
    late = cli("fork", "run", "--step", 0, "--id", "late").stdout.split()
    for forked in (early, late):
        assert forked[:2] == first[:2] and forked[3] == "true"
    draws = [event for event in events(cli, "late") if isinstance(event, Entropy) and event.key.startswith("now main")]
    assert (draws[-1].value, draws[-1].provenance) == ([int(late[2])], "live")
    assert cli("replay", "late").stdout.split() == late


@pytest.mark.parametrize(("recorded", "replayed"), [(0, 5), (3, 40), (400, 2)])
def test_a_polling_library_ends_as_it_did_and_stores_little(cli, upstream, recorded, replayed):
    library("waiter", WAITER)
    upstream.answer = lambda request: time.sleep(2.5 if recorded < 10 else 0) or "late"
    source = """
        const { waitFor } = require("waiter");
        const after = (polls) => () => polls-- <= 0;
        (async () => {
          const limit = process.env.LIMIT;
          console.log(await waitFor(after(process.env.POLLS), limit), await ask("hello"));
          console.log(await waitFor(after(process.env.POLLS), limit), await waitFor(() => false, 30));
        })();
    """
    cli.env |= {"POLLS": recorded, "LIMIT": 2000 if recorded < 10 else 60_000}
    expected = "ready late\nready timed out\n"

    assert record(cli, source).stdout == expected
    assert cli("replay", "run", env={"POLLS": replayed}).stdout == expected
    assert len(values_drawn(cli)) < 150


def test_formatters_contexts_and_workers_replay(cli, upstream):
    source = """
        const vm = require("vm");
        const { Worker } = require("worker_threads");
        const draw = () => {
          const style = new Intl.DateTimeFormat("en", { second: "numeric", fractionalSecondDigits: 3 });
          return [style.format(), style.formatToParts().at(-1).value, +new Date(), Date.now(), Math.random()].join();
        };
        const context = vm.createContext();
        const texts = [draw(), vm.runInNewContext(`(${draw})()`), vm.runInContext(`(${draw})()`, context)];
        const options = { parsingContext: vm.createContext(), filename: "f.js" };
        texts.push(vm.compileFunction(`return (${draw})()`, [], options)());
        const code = `require("worker_threads").parentPort.postMessage((${draw})())`;
        new Worker(code, { eval: true }).on("message", (text) => (console.log(...texts, text), ask(texts + text)));
    """
    first = record(cli, source)
    assert len(first.stdout.split()) == 5 and cli("replay", "run").stdout == first.stdout


def test_the_program_behaves_as_it_does_alone(cli):
    command = node_agent("""
        class Stamp extends Date {}
        const now = new Date();
        console.log(now instanceof Date, now.constructor === Date, new Stamp() instanceof Stamp, typeof Date());
        console.log(new Date(0), new Date(undefined), Date.UTC(2000), Date.name, Date.length, Date.now.name);
        console.log(require("fs").statSync(".").mtime instanceof Date, structuredClone(now) instanceof Date);
        console.log(require("util").types.isDate(now), Object.keys(Math), Error.stackTraceLimit);
        Error.prepareStackTrace = () => "mine";
        Math.random();
        console.log(new Error().stack, eval("Math.random()") < 1);
        Object.freeze(Error);
        console.log(Date.now() > 1e12);
    """)
    alone = subprocess.run(command, capture_output=True, text=True, check=True)
    assert cli("record", "--", *command).stdout == alone.stdout


def test_processes_and_workers_get_their_own_values(cli, upstream):
    source = """
        const { Worker, isMainThread } = require("worker_threads");
        const number = Number(process.argv[2]);
        if (isMainThread && !process.argv[2]) {
          for (const each of ["0", "1"]) require("child_process").fork(__filename, [each]);
          new Worker(__filename, { argv: [2] });
        } else {
          setTimeout(() => ask(`${number} ${Math.random()}`), 150 * (process.env.REVERSED ? 2 - number : number));
        }
    """
    record(cli, source)
    assert "3 steps, no drift" in cli("replay", "run", env={"REVERSED": "1"}).stderr


def test_a_clock_that_runs_out_goes_on(cli, upstream):
    source = """
        const deadline = Date.now() + Number(process.env.WAIT ?? 0);
        while (Date.now() < deadline);
        ask("hello");
    """
    record(cli, source)
    cli("replay", "run", env={"WAIT": 50})


def test_typescript_and_libraries_that_draw_for_their_caller(cli, upstream):
    modules = node_packages("tsx", "uuid", "dayjs")
    os.symlink(modules, "node_modules")
    source = """
        import { v4, v7 } from "uuid";
        import dayjs from "dayjs";
        const text: string = `${v4()} ${v7()} ${dayjs().valueOf()} ${Math.random()}`;
        ask(text).then(console.log);
    """
    node_agent(source, "agent.ts")
    first = cli("record", "--id", "run", "--", modules / ".bin" / "tsx", "agent.ts")
    node_agent(f"console.error(Math.random());\n{source}", "agent.ts")
    assert cli("replay", "run").stdout == first.stdout
