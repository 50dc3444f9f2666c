"""Seeded sequences of edits. AGENTREWIND_TEST_SEEDS raises their number."""

import os
import random
import re
import shlex
from itertools import count

import pytest

from support.workshop import commit, rollback

SEEDS = range(int(os.environ.get("AGENTREWIND_TEST_SEEDS", "20")))
LINES = ["a = 1", "a = 1", "\tb = 2", "", "café ☃", "it's $HOME", "-- x", "@@ -1 +1 @@", "+", "  end  "]
STEMS = ["f", "é ", "o'"]
FOLDERS = ["", "", "src/", "src/deep/", "my docs/"]


class Editor:
    """With `is_careless`, the log often lacks what an undo needs."""

    def __init__(self, work, seed, *, is_careless):
        self.work, self.random, self.is_careless = work, random.Random(seed), is_careless
        self._numbers = count()
        self._used = []

    def start(self):
        files = {self.new_name(): self.text() for _ in range(6)}
        first = next(iter(files))
        files[first] = files[first].replace("\n", "\r\n") if not self.is_careless else files[first]
        self._crlf = first if "\r" in files[first] else None
        commit(self.work.root, files)
        self.work.put({self.new_name(): self.text(), list(files)[1]: self.text()})

    def run(self):
        """The files before each step."""
        self.start()
        earlier = {}
        for _ in range(self.random.randint(1, 14)):
            files = self.work.files
            action = self.random.choice(self.actions()) if files else self.create
            name = self.random.choice(sorted(files) or [""])
            step = (self.edit if name == self._crlf else action)(name)
            earlier |= {step: files} if step else {}
        return earlier or {0: self.work.files}

    def actions(self):
        known = [self.create, self.write, self.edit, self.edit, self.remove, self.move, self.redirect, self.append]
        return known + [self.sed, self.copy, self.replace, self.remove_folder, self.move_folder] * self.is_careless

    def new_name(self):
        free = [name for name in self._used if not os.path.lexists(self.work.root / name)]
        if free and self.random.random() < 0.4 and self.work.files:
            return self.random.choice(free)
        self._used.append(f"{self.random.choice(FOLDERS)}{self.random.choice(STEMS)}{next(self._numbers)}.txt")
        return self._used[-1]

    def text(self):
        lines = self.random.choices(LINES, k=self.random.randint(0, 12))
        return "\n".join([*lines, f"last {next(self._numbers)}"]) + self.random.choice(["\n", "\n", ""])

    def look_at(self, name):
        if not self.is_careless or self.random.random() < 0.5:
            self.work.read(name)

    def shell(self, template, *words):
        return self.work.bash(template.format(*map(shlex.quote, words)))

    def create(self, _):
        return self.work.write(self.new_name(), self.text())

    def write(self, name):
        return self.work.write(name, self.text(), keeps_original=not self.is_careless or self.random.random() < 0.5)

    def edit(self, name):
        text = self.work.files[name].replace("\r\n", "\n")
        start = self.random.randrange(len(text) + 1)
        old, new = text[start : start + self.random.randint(1, 20)], self.random.choice([*LINES, "x\ny"])
        if not old or old == new or (name == self._crlf and "\n" in old):
            return None
        keeps = [
            key for key in ("originalFile", "structuredPatch") if not self.is_careless or self.random.random() < 0.5
        ]
        everywhere = text.find(old) != text.rfind(old)
        return self.work.edit(name, old, new, everywhere=everywhere, keeps=keeps)

    def remove(self, name):
        self.look_at(name)
        return self.shell("rm -- {}", name)

    def move(self, name):
        target = self.new_name()
        return self.shell("mkdir -p {} && mv {} {}", os.path.dirname(target) or ".", name, target)

    def redirect(self, name):
        self.look_at(name)
        return self.work.bash(f"cat > {shlex.quote(name)} <<'EOF'\n{self.text()}\nEOF")

    def append(self, name):
        self.look_at(name)
        return self.shell("echo {} >> {}", self.random.choice(["more", "a = 1"]), name)

    def sed(self, name):
        self.look_at(name)
        return self.shell("sed -i {} {}", self.random.choice(["s/a/b/g", "1d", "y/ab/ba/"]), name)

    def other(self, name):
        return self.random.choice([other for other in sorted(self.work.files) if other != name] or ["spare.txt"])

    def copy(self, name):
        return self.shell("cp {} {}", name, self.random.choice([self.other(name), f"{name}.bak"]))

    def replace(self, name):
        return self.shell("mv {} {}", name, self.other(name))

    def remove_folder(self, name):
        return self.shell("rm -r {}", os.path.dirname(name) or name)

    def move_folder(self, name):
        return self.shell("mv {} {}", os.path.dirname(name) or name, f"moved{next(self._numbers)}")


@pytest.mark.parametrize("seed", SEEDS)
def test_undo_restores_any_sequence_that_the_log_holds(work, seed):
    editor = Editor(work, seed, is_careless=False)
    earlier = editor.run()
    final, middle = work.files, editor.random.choice(list(earlier))
    for step in (middle, min(earlier)):
        work.undo("--step", step, checked=False)
        assert work.files == earlier[step]
    while work.files != final:
        rollback("--revert", checked=False)


@pytest.mark.parametrize("seed", SEEDS)
def test_what_is_not_restored_exactly_is_named(work, seed):
    editor = Editor(work, seed, is_careless=True)
    work.live = seed % 2
    earlier = editor.run()
    final, step = work.files, editor.random.choice(list(earlier))
    report = work.undo("--step", step, status=None, checked=False)
    now, wanted = work.files, earlier[step]
    older = {file["path"] for file in report["files"] if file["possiblyOlder"]}
    scopes = [*report["left"], *report["partlyKnown"]]
    assert all(now.get(name) == final.get(name) for name in report["left"])
    assert own_lines(final) & own_lines(wanted) <= own_lines(now)
    for name in {*now, *wanted} - older:
        is_named = any(name == scope or name.startswith(f"{scope}/") for scope in scopes)
        assert now.get(name) == wanted.get(name) or is_named or replaced_unseen(report, name, now), name
    if report["files"]:
        rollback("--revert", checked=False)
    assert work.files == final


def own_lines(files):
    """Each text has one line that no other has."""
    return set(re.findall(r"last \d+$", "\n".join(files.values()), re.MULTILINE))


def replaced_unseen(report, name, now):
    """Nothing shows that a `mv` replaced an untracked file that was never read. Its hint says so."""
    hints = [step["rollback"] for step in report["steps"] if shlex.quote(name) in (step["command"] or "")]
    return name not in now and any("A file that it replaced cannot be restored" in hint for hint in hints)
