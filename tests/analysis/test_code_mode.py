"""The commands and patches inside a script that calls tools, as Codex's default model writes them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrewind.plugin import Reply, ToolRequest
from agentrewind_cli.analysis.effects.calls import effects_of
from agentrewind_cli.analysis.tool_kinds import classified
from agentrewind_cli.session.events import ToolCall
from support.agents import record

PATCH = "*** Begin Patch\n*** Add File: new.txt\n+né 😀\n*** End Patch"


def read(source, **fields):
    return classified(ToolCall(name="exec", args=source, **fields))


def effects(source, **fields):
    return [(each.kind, each.path.text, each.sure) for each in effects_of(read(source, **fields))]


@pytest.mark.parametrize(
    ("source", "command"),
    [
        ('text(await tools.exec_command({"cmd": "rm a", yield_time_ms: 10 * 100}))', "rm a"),
        ("const cmd = 'rm ' + \"a\"\nconst r = await tools.exec_command({cmd})", "rm a"),
        ('const name = "a"; const args = {cmd: `rm ${name}`}; tools.exec_command(args)', "rm a"),
        (r"tools.exec_command({cmd: String.raw`echo \n $HOME`})", r"echo \n $HOME"),
        (r"tools.exec_command({cmd: `echo \${HOME} \`pwd\``})", "echo ${HOME} `pwd`"),
        ('for (const cmd of ["ls", "rm a"]) { text(await tools.exec_command({cmd})) }', "ls\nrm a"),
        ('const all = ["ls", "rm a"]; Promise.all(all.map(async (c, i) => tools.exec_command({cmd: c})))', "ls\nrm a"),
        ('[["x", "ls"], ["y", "rm a"]].map(([label, cmd]) => tools.exec_command({cmd}))', "ls\nrm a"),
        ('[{cmd: "ls"}, {cmd: "rm a"}].forEach(each => tools.exec_command({cmd: each.cmd}))', "ls\nrm a"),
        ('// don\'t tools.exec_command({cmd: "rm b"})\n"x".split(/["(]/); tools.exec_command({cmd: "ls"})', "ls"),
        ('text(`tools: ${await tools.shell_command({command: "rm a"})}`)', "rm a"),
        ('const run = async (cmd) => tools.exec_command({cmd}); text(await run("ls")); run("rm a")', "ls\nrm a"),
        ('text("no tools"); await tools.write_stdin({session_id: 1, chars: ""})', None),
    ],
)
def test_commands(source, command):
    assert read(source).command == command


@pytest.mark.parametrize(
    "source",
    [
        f"text(await tools.apply_patch({json.dumps(PATCH)}))",
        f"const patch = `{PATCH}`\nawait tools.apply_patch(patch)",
        f"await tools.apply_patch({json.dumps(PATCH.splitlines())}.join('\\n'))",
    ],
)
def test_patches(source):
    call = read(source)

    assert (call.category, [(each.path, each.after) for each in call.changes]) == ("edit", [("new.txt", "né 😀\n")])


def test_each_command_has_its_own_folder_and_one_in_a_branch_may_not_have_run():
    source = """
        const first = await tools.exec_command({cmd: "rm a", workdir: "/src"});
        if (first.exit_code === 0) await tools.exec_command({cmd: "rm b"});
    """

    assert effects(source) == [("remove", "/src/a", True), ("remove", "b", False)]


@pytest.mark.parametrize(
    "source",
    [
        'tools.exec_command({cmd: load("next")})',
        "tools.exec_command({cmd: `ls ${found.output}`})",
        "tools.exec_command({...load('args')})",
        'tools.exec_command({cmd: "ls", workdir: somewhere})',
        'let cmd = "ls"; cmd += "; rm a"; tools.exec_command({cmd})',
        'const cmd = "ls"; const run = (cmd) => tools.exec_command({cmd}); found.map(run)',
        'const {exec_command} = tools; exec_command({cmd: "rm a"})',
        'tools["exec_" + "command"]({cmd: "rm a"})',
        'tools.write_stdin({session_id: 1, chars: "rm a\\n"})',
        "tools.apply_patch(makePatch())",
        'tools.exec_command({cmd: "rm a',
        "tools" + "(" * 5000,
    ],
    ids=lambda source: source[:50],
)
def test_what_cannot_be_read_is_unknown(source):
    assert "unknown" in [kind for kind, _, _ in effects(source)]


def test_a_patch_that_failed_changed_nothing():
    source = f"await tools.apply_patch({json.dumps(PATCH)})"

    assert effects(source, observed=True, result="Script completed") == [("create", "new.txt", True)]
    assert effects(source, observed=True, result="Script failed\nOutput:\nverification failed") == []


WORDS = ["tools", ".", "exec_command", "map", "for", "of", "const", "a", "=", "=>", "${", "'a'", *"(){}[]`,:+/\\ "]


@given(st.lists(st.sampled_from(WORDS)).map("".join))
def test_any_text_can_be_read(source):
    assert read(f"tools.exec_command({{cmd: 'ls'}}); {source}").category == "bash"


def test_a_recorded_script_is_shown_and_needs_consent_if_it_reaches_outside_the_copy(cli, upstream, home):
    script = f'await tools.exec_command({{cmd: "rm -r {home}/notes"}})'
    upstream.answer = lambda request: Reply(tool_calls=[ToolRequest(id="c", name="exec", args=script)])
    body = {"model": "m", "input": "Tidy up", "tools": [{"type": "custom", "name": "exec"}]}
    record(cli, f'send(os.environ["OPENAI_BASE_URL"] + "/responses", {body}).read()')

    refused = cli("replay", "run", "--isolation", "copy", status=2)

    assert "--yes" in refused.stderr and "rm -r " in refused.stderr
    assert f"rm -r {home}/notes" in [row.get("command") for row in cli.json("inspect", "run")]
