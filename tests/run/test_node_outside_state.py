"""What a Node library keeps outside the project is as the recording found it."""

import os
import shutil

import pytest

from support.agents import node_agent
from support.installs import node_packages
from support.trees import picture
from support.workshop import put

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed"),
    pytest.mark.parametrize("level", ["sandbox", "copy"], indirect=True),
]

PRELUDE = 'const fs = require("fs"), home = require("os").homedir();\n'
DATABASE = """
    fs.mkdirSync(`${home}/.local/share/notes`, { recursive: true });
    const database = new (require("libsql"))(`${home}/.local/share/notes/notes.db`);
    database.exec("pragma journal_mode = wal; create table if not exists notes (text)");
    ask(database.prepare("select text from notes").all().map((row) => row.text).join()).then((answer) => {
      database.prepare("insert into notes values (?)").run(answer);
    });
"""


def record(cli, source, id="run"):
    return cli("record", "--id", id, "--", *node_agent(PRELUDE + source))


def test_a_database_that_native_code_and_later_runs_changed_is_put_back(cli, upstream, level, home):
    os.symlink(node_packages("libsql@0.5"), "node_modules")
    for id in ("first", "run", "later"):
        record(cli, DATABASE, id)
    before = picture(home / ".local/share/notes", with_change_times=True)

    cli("fork", "run", "--step", 0, "--id", "child")
    cli("verify", "first", "run", "later", "child")

    prompts = [body["messages"][0]["content"] for body in upstream.bodies]
    assert prompts == ["", "answer 1", "answer 1,answer 2", "answer 1"]
    assert picture(home / ".local/share/notes", with_change_times=True) == before


def test_in_that_folder_a_file_that_was_only_read_is_todays_and_a_later_one_is_hidden(cli, upstream, level, home):
    put(home, {".tool/token": "old"})
    os.utime(home / ".tool/token", ns=(0, 1_790_000_000_123_456_999))
    source = """
        fs.promises.mkdir(`${home}/.tool`, { recursive: true }).then(() => ask("Hi")).then(() => {
          console.log(fs.readFileSync(`${home}/.tool/token`, "utf8"), fs.readdirSync(`${home}/.tool`).join());
        });
    """
    record(cli, source)
    put(home, {".tool/token": "renewed", ".tool/later": ""})

    assert cli("fork", "run", "--step", 0).stdout == "renewed token\n"


def test_a_shared_folder_that_the_recording_made_is_not_hidden(cli, upstream, level, home):
    source = """
        console.log(["other", "tool"].map((name) => fs.existsSync(`${home}/.config/${name}`)).join());
        fs.mkdirSync(`${home}/.config/tool`, { recursive: true });
        ask("Hi");
    """
    assert not (home / ".config").exists()
    record(cli, source)
    put(home, {".config/other": ""})

    assert cli("fork", "run", "--step", 0).stdout == "true,false\n"
