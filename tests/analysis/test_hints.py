import re
import shlex

import pytest

from agentrewind_cli.analysis.effects import calls
from agentrewind_cli.analysis.effects.hints import hint_for
from agentrewind_cli.analysis.effects.history import FileHistory
from agentrewind_cli.analysis.effects.steps import Hints, steps_to_undo
from agentrewind_cli.analysis.effects.words import Word
from agentrewind_cli.session.events import Failure, FileChange, ToolCall


def bash(command, **fields):
    return ToolCall(name="Bash", args={"command": command}, **fields)


def commands(hint):
    return [shlex.split(line) for line in re.findall(r"`(.+?)`(?=[ .,]|$)", hint.text)]


DESTRUCTIVE = [
    ("rm -rf build", "rm", "build"),
    ("/bin/rm -- -f", "rm", "-- -f"),
    ("\\rm a", "rm", "-- a"),
    ("'r'm a", "rm", "-- a"),
    ("npx -y rimraf dist", "rimraf", "-- dist"),
    ("unlink a", "unlink", "-- a"),
    ("mv a.txt b.txt", "mv", "mv -- b.txt a.txt"),
    ("mv a b dir", "mv", "mv -- dir/b b"),
    ("mv -t dir a", "mv", "mv -- dir/a a"),
    ("mv a.txt dir/", "mv", "mv -- dir/a.txt a.txt"),
    ("mv f.{txt,bak}", "mv", "mv -- f.bak f.txt"),
    ("cp -f a b", "cp", "-- b"),
    ("dd if=/dev/zero of=disk.img bs=1M", "dd", "-- disk.img"),
    ("truncate -s 0 log", "truncate", "-- log"),
    ("sed -i 's/a/b/' f", "sed -i", "-- f`"),
    ("sed -i '' -e 's/a/b/' f g", "sed -i", "-- f g`"),
    ("sed -Ei.bak 's/a/b/' f", "sed -i", "mv -- f.bak f"),
    ("sed --in-place -e s/a/b/ .env", "sed -i", "-- .env"),
    ("perl -pi -e 's/a/b/' f", "perl -i", "-- f`"),
    ("echo x > f", ">", "-- f"),
    ("> f", ">", "-- f"),
    ("make 2>err.log", ">", "-- err.log"),
    ("make &> out", ">", "-- out"),
    ("echo x >| f", ">", "-- f"),
    ("{ a; b; } > f", ">", "-- f"),
    ("cat > f <<'E'\nrm -rf x\nE", ">", "-- f"),
    ("cat <<E > f\ntext\nE", ">", "-- f"),
    ("echo x | sudo tee /etc/hosts", "tee", "-- /etc/hosts"),
    ("find src -name '*.pyc' -delete", "find -delete", "'src/**/*.pyc'"),
    ("find . -mtime +3 -exec rm {} +", "rm", "whose names the log lacks"),
    ("find . -exec sh -c 'rm \"$1\"' _ {} \\;", "rm", "whose names the log lacks"),
    ("git reset --hard HEAD~2", "git reset --hard", "git reflog"),
    ("git -C repo -c a=b reset --hard", "git reset --hard", "git -C repo"),
    ("git checkout -- a.py", "git checkout --", "a.py"),
    ("git checkout .", "git checkout --", "cannot be restored"),
    ("git checkout HEAD src", "git checkout --", "src"),
    ("git restore -s HEAD~1 a", "git restore", "in a."),
    ("git restore --staged --worktree a", "git restore", "in a."),
    ("git clean -fdx", "git clean", "cannot be restored"),
    ("git stash drop", "git stash drop", "fsck"),
    ("git branch -D topic", "git branch -D", "branch -- topic"),
    ("git branch --delete --force topic", "git branch -D", "reflog"),
    ("git push -f", "git push --force", "reflog"),
    ("git push --force-with-lease origin main", "git push --force", "reflog"),
    ("git push origin +main", "git push --force", "reflog"),
    ("git rm -r docs", "git rm", "--source=HEAD"),
    ("git apply fix.patch", "git apply", "git apply -R"),
    ("patch -p1 < fix.patch", "patch", "patch -R"),
    ("apply_patch <<'E'\n*** Begin Patch\n*** Delete File: a\n*** End Patch\nE", "delete", "-- a"),
    ("make && rm a || true", "rm", "-- a"),
    ("ls | xargs -n1 -P4 rm -f", "rm", "whose names the log lacks"),
    ("ls | xargs -I{} rm {}", "rm", "'$(input of xargs)'"),
    ("find src -name '*.o' -print0 | xargs -0 rm", "rm", "'src/**/*.o'"),
    ("find . -name '*.o' | grep x | xargs rm", "rm", "whose names the log lacks"),
    ("uv run rm a", "rm", "-- a"),
    ("trap 'rm a' EXIT", "rm", "-- a"),
    ("Remove-Item -Recurse a", "Remove-Item", "cannot be restored"),
    ("powershell.exe -NoProfile -Command 'del a'", "Remove-Item", "cannot be restored"),
    ("echo a b | xargs rm", "rm", "-- a b"),
    ("ls | xargs -I{} mv {} {}.old", "mv", "by hand"),
    ("sudo -u root env A=1 nice -n 5 timeout 9 rm a", "rm", "-- a"),
    ("bash -lc 'cd sub && sh -c \"rm a\"'", "rm", "-- sub/a"),
    ("bash -euo pipefail -c 'rm a'", "rm", "-- a"),
    ("bash <<E\nrm a\nE", "rm", "-- a"),
    ("echo 'rm a' | sh", "rm", "-- a"),
    ("eval 'rm a'", "rm", "-- a"),
    ('echo "$(rm a)"', "rm", "-- a"),
    ("x=`rm a`", "rm", "-- a"),
    ("diff <(rm a) b", "rm", "-- a"),
    ("cat <<E\n$(rm a)\nE", "rm", "-- a"),
    ("cat <<E && rm a\ntext\nE", "rm", "-- a"),
    ("cat <<E; rm a\nmv b c\nE", "rm", "-- a"),
    ("rm 2>/dev/null a", "rm", "-- a"),
    ("rm \\\n  a", "rm", "-- a"),
    ("if [ -f a ]; then rm a; fi", "rm", "-- a"),
    ('for f in a b; do rm "$f.txt"; done', "rm", "-- a.txt b.txt"),
    ("D=out; rm -r ${D}/x", "rm", "-- out/x"),
    ('wipe() { rm -r "$1"; }; wipe a', "rm", "-- a"),
    ("rm -rf $TARGET", "rm", "whose names the log lacks"),
    ('rm "$HOME/a b"', "rm", "~/'a b'"),
    ("cd a && cd ../b && rm c", "rm", "-- b/c"),
    ("(cd a; ls); rm c", "rm", "-- c"),
    ("cd a | cat; rm c", "rm", "-- c"),
    ("cd a && echo x > f", ">", "-- a/f"),
    ("pushd a; popd; rm c", "rm", "-- c"),
    ("cd a; cd -; rm c", "rm", "-- c"),
    ("cd a || exit 1; rm /c", "rm", "-- /c"),
    ("cd $X; rm c", "rm", "whose names the log lacks"),
    ("if x; then cd a; fi; rm c", "rm", "whose names the log lacks"),
]
HARMLESS = [
    "ls -la && git status",
    "echo 'rm -rf /'",
    'echo "a > b"',
    "echo a \\> b",
    "ls # rm -rf x > y",
    "grep -rn 'git reset --hard' . | grep rm",
    "git commit -m \"$(cat <<'E'\nrm -rf x > y\nE\n)\"",
    "cat <<'E'\n$(rm a)\nE",
    "python - <<E\nif a > b: rm(x)\nE",
    "echo '$(rm a)'",
    "echo x >> log",
    "echo x | tee -a log",
    "make > /dev/null 2>&1",
    "echo x >&2; echo y > /dev/stderr",
    "[[ a > b ]] && (( 3 > 2 ))",
    "awk '$1 > 3' f",
    "sed -n '1,5p' f",
    "sed 's/-i/x/' f",
    "dd if=a of=/dev/null",
    "cp -n a b",
    "dir 2>$null; trap - EXIT; uv remove rm",
    "pwsh -Command 'echo rm a'",
    "rm --help",
    "command -v rm",
    "docker rm box; npm install ./x; docker run --rm x",
    "find . -name -delete.txt",
    "wipe() { rm -r a; }",
    "bash -n -c 'rm a'",
    "git checkout main; git checkout -b fix/a.b origin/main; git checkout v1.2",
    "git reset --soft HEAD~1; git reset a",
    "git restore --staged a",
    "git clean -nd",
    "git stash; git stash pop",
    "git branch -d merged",
    "git push -u origin main; git push --dry-run -f",
    "git rm --cached a",
    "git apply --check a.patch",
    "",
]


@pytest.mark.parametrize(("script", "label", "said"), DESTRUCTIVE)
def test_destructive_scripts(script, label, said):
    hint = hint_for(bash(script))
    assert hint.labels == (label,)
    assert said in hint.text


@pytest.mark.parametrize("script", HARMLESS)
def test_harmless_scripts(script):
    assert hint_for(bash(script)) is None


def test_everyday_scripts_are_not_parsed(monkeypatch):
    monkeypatch.delattr(calls, "commands_in")
    for script in ("git diff | head", "pytest -q 2>&1 | tail", "sed -n 1,9p f", "npm install", "ls 2>/dev/null"):
        assert hint_for(bash(script)) is None


@pytest.mark.parametrize("name", ["a b", "it's", "$(touch x)", "a;b", "-rf", "é*", 'q"q'])
def test_names_are_quoted(name):
    assert ["git", "restore", "--", f"/p/{name}"] in commands(hint_for(bash(f"rm -- {shlex.quote(name)}", cwd="/p")))
    assert ["mv", "--", "x.y", name] in commands(hint_for(bash(f"mv -- {shlex.quote(name)} x.y")))


@pytest.mark.parametrize(
    ("script", "output", "undo"),
    [
        ("git branch -D topic", "Deleted branch topic (was 1a2b3c4).", "git branch -- topic 1a2b3c4"),
        ("git stash drop", "Dropped refs/stash@{0} (1a2b3c4d)", "git stash apply 1a2b3c4d"),
        ("git push -f up", " + 1a2b3c4...5d6e7f8 a -> b (forced update)", "git push --force-with-lease up 1a2b3c4:b"),
    ],
)
def test_the_output_names_the_lost_commit(script, output, undo):
    assert undo.split() in commands(hint_for(bash(script, result={"stdout": output})))


def test_the_newest_effect_is_undone_first():
    hint = hint_for(bash("mv a.1 b.1 && mv b.1 c.1"))
    assert commands(hint) == [["mv", "--", "c.1", "b.1"], ["mv", "--", "b.1", "a.1"]]
    assert hint.restorable


@pytest.mark.parametrize(
    ("script", "output", "named"),
    [
        ("rm a", "rm: cannot remove 'a': No such file or directory", None),
        ("rm a", "rm: a: No such file or directory", None),
        ("mv a b", "mv: cannot stat 'a': No such file or directory", None),
        ("rm a d/a", "rm: cannot remove 'a': No such file or directory", "d/a"),
        ("rm a; rm a", "rm: cannot remove 'a': No such file or directory", "a"),
        ("rm -r d", "rm: cannot remove 'd': Device or resource busy", "d"),
    ],
)
def test_what_a_program_could_not_do_gets_no_hint(script, output, named):
    hint = hint_for(bash(script, result=output, outcome="error"))
    assert (hint and commands(hint)[0]) == (named and ["git", "restore", "--", named])


@pytest.mark.parametrize("script", ["rm -rf .git/modules/x", "prog > /tmp/out.log", "dd if=a of=/dev/sda"])
def test_git_is_not_offered_for_what_it_cannot_track(script):
    assert hint_for(bash(script)).text.endswith("It cannot be restored.")


def test_the_output_tells_a_file_from_a_branch():
    assert hint_for(bash("git checkout Makefile", result="Updated 1 path from the index")).labels == (
        "git checkout --",
    )
    assert hint_for(bash("git checkout Makefile", result="Switched to branch 'Makefile'")) is None


def test_outcomes():
    edit = {"name": "Edit", "args": {"file_path": "a", "old_string": "x", "new_string": "y"}}
    assert hint_for(bash("rm a", outcome="refused")) is None
    assert hint_for(ToolCall(**edit, outcome="refused")) is None
    assert hint_for(ToolCall(**edit, error=Failure(message="no match"))) is None
    assert hint_for(ToolCall(**edit, observed=True)).restorable
    assert "may not have run" in hint_for(bash("rm a && false", outcome="error")).text


@pytest.mark.parametrize(
    ("change", "restorable"),
    [({"action": "write"}, False), ({"action": "write", "before": ""}, True), ({"action": "create"}, True)],
)
def test_file_tools(change, restorable):
    hint = hint_for(ToolCall(name="x", category="write", cwd="C:\\p", changes=[FileChange(path="a", **change)]))
    assert (hint.restorable, "cannot be restored" in hint.text) == (restorable, not restorable)
    assert "C:/p/a" in hint.text


@pytest.mark.parametrize(
    "script",
    [
        "rm a; " + "$(" * 3000,
        "rm a; " + "( " * 3000 + "ls" + " )" * 3000,
        "true && " * 3000 + "rm a",
        "rm a; f() { f; f; }; f",
        "rm a; echo " + "{a,b}" * 40,
        "rm a; x=ab;" + "x=$x$x;" * 60,
        "rm a \ud800\x00",
    ],
    ids=range(7),
)
def test_extreme_scripts_end(script):
    assert hint_for(bash(script)).labels == ("rm",)


@pytest.mark.parametrize("vault", [{}, {"1": "swordfish"}])
def test_rollback_and_inspect_give_one_hint_that_knows_the_earlier_steps(vault):
    name = "[redacted:1].txt"
    read = ToolCall(name="Read", step=0, changes=[FileChange(path=name, action="read", before="text\n")])
    removal = ToolCall(name="Bash", step=1, category="bash", command=f"rm '{name}'")

    [step] = steps_to_undo([read, removal], FileHistory(), Word("/p"), 1, None, vault)

    assert step.hint == list(map(Hints("/p").follow, [read, removal]))[-1]
    assert step.hint.restorable and "swordfish" not in step.hint.text
