import os
import shutil
import subprocess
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


def test_libraries_and_secure_generators_stay_live(cli, upstream):
    Path("node_modules/dice").mkdir(parents=True)
    Path("node_modules/dice/index.js").write_text("exports.roll = () => Math.random();")
    source = """
        const { randomBytes, randomInt } = require("crypto");
        console.log(require("dice").roll(), randomBytes(9).toString("hex"), randomInt(1e12));
        ask("hello");
    """
    first, second = record(cli, source).stdout.split(), cli("replay", "run").stdout.split()
    assert len(first) == 3 and not set(first) & set(second)
    assert not [event for event in events(cli) if isinstance(event, Entropy)]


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
        import { v4 } from "uuid";
        import dayjs from "dayjs";
        const text: string = `${v4()} ${dayjs().valueOf()} ${Math.random()}`;
        ask(text).then(console.log);
    """
    node_agent(source, "agent.ts")
    first = cli("record", "--id", "run", "--", modules / ".bin" / "tsx", "agent.ts")
    node_agent(f"console.error(Math.random());\n{source}", "agent.ts")
    assert cli("replay", "run").stdout == first.stdout
