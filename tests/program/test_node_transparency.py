import json
import shutil
import subprocess
from pathlib import Path

import pytest

from support.agents import node_agent

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")]

LOOKS = """
const vm = require("vm");
const look = (holder, key) => {
  const { value, get, ...flags } = Object.getOwnPropertyDescriptor(holder, key);
  const it = value ?? get;
  const parent = Object.getPrototypeOf(it) === Function.prototype;
  return [key, it.name, it.length, String(it), Reflect.ownKeys(it).map(String), flags, parent, it instanceof Function];
};
const clocks = () => [
  look(globalThis, "Date"), look(Date, "now"), look(Math, "random"), look(Function.prototype, "toString"),
  look(Intl.DateTimeFormat.prototype, "format"), look(Intl.DateTimeFormat.prototype, "formatToParts"),
  new Date().constructor === Date, Object.keys(globalThis),
];
const owners = ["fs", "fs/promises", "crypto", "vm", "child_process", "http2"].map(require);
owners.forEach(Object.values); // Node defines some functions only when they are first used.
owners.push(require("net").Socket.prototype, vm.Script.prototype, Object.getPrototypeOf(crypto), process);
const functions = (owner) =>
  Object.entries(Object.getOwnPropertyDescriptors(owner)).filter(([, { value }]) => typeof value === "function");
const context = { mine: 1 };
const style = new Intl.DateTimeFormat("en", { timeZone: "UTC" });
console.log(JSON.stringify([
  ...clocks(),
  ...owners.flatMap((owner) => functions(owner).map(([key]) => look(owner, key))),
  ...vm.runInNewContext(`const look = ${look}; (${clocks})()`, context),
  Reflect.ownKeys(context), vm.runInNewContext("Date", { Date: 5 }),
  vm.runInNewContext("Date.now.constructor('return typeof process')()"),
  style.format === style.format, look({ format: style.format }, "format"), [0, 9e11].map(style.format),
]));
"""
CONFINED = """
const fs = require("fs");
const tried = (action) => { try { return action(), "allowed"; } catch (error) { return error.code; } };
console.log(tried(() => fs.readFileSync("secret.txt")), tried(() => fs.writeFileSync("secret.txt", "")));
console.log(tried(() => fs.writeFileSync("out/note.txt", "new")), process.argv.slice(2));
ask(`${Date.now()} ${Math.random()} ${crypto.randomUUID()}`).then((answer) => console.log(answer.split(" ")[0]));
"""
STARTERS = {
    "direct": "{words}",
    "full path": "{node} {flags} agent.cjs",
    "script": "sh start.sh",
    "npm": "npm start --silent --no-update-notifier",
    "child": "node parent.cjs",
}


def test_patched_functions_look_like_the_originals(cli):
    command = node_agent(LOOKS)
    alone = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    assert json.loads(cli("record", "--id", "run", "--intercept", "model.test", "--", *command).stdout) == alone
    assert json.loads(cli("replay", "run", "--isolation", "copy").stdout) == alone


@pytest.mark.parametrize("starter", STARTERS)
def test_a_program_under_the_permission_model_keeps_its_limits_and_replays(cli, upstream, starter):
    is_stable = subprocess.run(["node", "--permission", "-e", ""], capture_output=True).returncode == 0
    flags = f"--no-warnings --{'' if is_stable else 'experimental-'}permission"
    flags += f" --allow-fs-read={cli.folder}/agent.cjs --allow-fs-write={cli.folder}/out/*"
    words = f"node {flags} agent.cjs"
    node_agent(CONFINED)
    Path("out").mkdir()
    Path("secret.txt").write_text("kept")
    Path("start.sh").write_text(f"set -ef; node -e 0 -- --permission; {words}")
    Path("package.json").write_text(json.dumps({"scripts": {"start": f"set -f; node -e 0 && {words}"}}))
    arguments = json.dumps(words.split()[1:])
    Path("parent.cjs").write_text(
        f'require("child_process").spawnSync(process.execPath, {arguments}, {{ stdio: "inherit" }})'
    )
    command = STARTERS[starter].format(words=words, flags=flags, node=shutil.which("node")).split()
    expected = "ERR_ACCESS_DENIED ERR_ACCESS_DENIED\nallowed []\nanswer\n"

    assert cli("record", "--id", "run", "--", *command).stdout == expected
    Path("out/note.txt").write_text("edited")
    for flags in ([], ["--isolation", "copy"]) if starter == "direct" else ([],):
        assert cli("replay", "run", *flags).stdout == expected
    assert (Path("secret.txt").read_text(), Path("out/note.txt").read_text()) == ("kept", "edited")
