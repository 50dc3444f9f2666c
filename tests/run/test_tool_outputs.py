"""The output of an ignored tool may change. Its success and the files are checked instead."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from agentrewind_cli.session.events import Reply, ToolRequest
from agentrewind_cli.store.journal import read_journal
from support.agents import agent, events, record, replay_report
from support.cli import EXECUTABLE
from support.trees import picture
from support.upstream import prompt_of
from support.workshop import commit, git, put

SHELL = """
    import subprocess
    def run(call):
        script = json.loads(call["function"]["arguments"])["command"]
        done = subprocess.run(script, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        status = f"exit code {done.returncode}"
        return {"role": "tool", "tool_call_id": call["id"], "content": f"{done.stdout}{status}"}
    def work(task):
        messages = [{"role": "user", "content": task}]
        while calls := (answer := message(messages)).get("tool_calls"):
            messages += [answer, *map(run, calls)]
        return answer["content"]
"""
ALONE = SHELL + '    print(work("work"))\n'
NOW = "date +%N"
GIT = "git -c user.name=test -c user.email=test@example.com"


@pytest.fixture(autouse=True)
def project(cli, tmp_path_factory):
    cli.env |= {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache")), "PYTHONDONTWRITEBYTECODE": "1"}
    commit(cli.folder, {"notes.txt": "one\n", ".gitignore": ".rewind\nreport.json\nbuild/\n"})
    Path("agentrewind.toml").write_text('[ignore]\ntools = ["bash"]\n')


def asks_to_run(upstream, *scripts, **by_task):
    """A script may be a function of the earlier results."""

    def answer(request):
        messages = prompt_of(request).messages
        results = [each.content for each in messages if each.role == "tool"]
        task = next(each.content for each in messages if each.role == "user")
        for script in by_task.get(task, scripts)[len(results) :]:
            command = script(results) if callable(script) else script
            return Reply(tool_calls=[ToolRequest(name="bash", args={"command": command}, id=f"{task}{len(results)}")])
        return "done"

    upstream.answer = answer


def last_results(upstream):
    return [each.content for each in prompt_of(upstream.requests[-1]).messages if each.role == "tool"]


def test_a_drift_in_a_tools_output_suggests_the_rule_that_lets_it_pass(cli, upstream):
    os.remove("agentrewind.toml")
    asks_to_run(upstream, NOW, "echo same")
    record(cli, ALONE)

    assert "agentrewind ignore --tool bash" in cli("replay", "run", status=3).stderr
    assert cli.json("ignore", "--tool", "bash")["tools"] == ["bash"]
    replayed = replay_report(cli)

    assert replayed.report["ok"] and replayed.report["workspace"]["toolOutputsDiffered"] == 1
    assert "1 ignored tool output differed. The files were checked instead." in replayed.stderr


def test_the_output_of_another_tool_still_counts(cli, upstream):
    Path("agentrewind.toml").write_text('[ignore]\ntools = ["ba", "x*"]\n')
    asks_to_run(upstream, NOW)
    record(cli, ALONE)

    assert replay_report(cli, status=3).report["drifts"][0]["tools"] == ["bash"]


COMMIT_AND_REVERT = (
    f"echo two >> notes.txt && {GIT} commit -qam $({NOW}) && git rev-parse HEAD",
    lambda results: f"{GIT} revert --no-edit {results[0].split()[0]}",
    "cat notes.txt",
)


@pytest.mark.parametrize("is_worktree", [False, True])
def test_a_hash_that_the_model_quotes_exists(cli, upstream, level, is_worktree, tmp_path_factory):
    if is_worktree:
        main = shutil.move(cli.folder / ".git", tmp_path_factory.mktemp("main"))
        git(Path(main).parent, "worktree", "add", "--no-checkout", other := tmp_path_factory.mktemp("other"))
        shutil.move(other / ".git", cli.folder)
        git(cli.folder, "worktree", "repair")
        git(cli.folder, "reset")
    asks_to_run(upstream, *COMMIT_AND_REVERT)
    record(cli, ALONE)
    before, history = picture(cli.folder, with_change_times=True), git(cli.folder, "reflog", "--all")

    report = cli.json("replay", "run")

    assert report["ok"] and report["workspace"]["isolation"] == level
    assert picture(cli.folder, with_change_times=True) == before and git(cli.folder, "reflog", "--all") == history


@pytest.mark.parametrize(
    ("script", "path", "change", "words"),
    [
        ("sed -i s/$WORD/two/ notes.txt", "notes.txt", "changed", "is not as recorded"),
        ("test $WORD != one || touch made.txt", "made.txt", "removed", "is missing"),
        ("test $WORD = one || { mkdir new; touch new/extra.txt; }", "new/extra.txt", "added", "was not recorded"),
        ("test $WORD = one || rm notes.txt", "notes.txt", "removed", "is missing"),
        ("test $WORD = one || chmod +x notes.txt", "notes.txt", "changed", "is not as recorded"),
    ],
)
@pytest.mark.slow
def test_a_wrong_file_is_drift_though_the_output_is_the_same(cli, upstream, script, path, change, words):
    asks_to_run(upstream, NOW, script, "true")
    record(cli, ALONE, env={"WORD": "one"})

    replayed = replay_report(cli, status=3, env={"WORD": "other"})

    (drift,) = replayed.report["drifts"]
    assert (drift["kind"], drift["step"], replayed.report["served"]) == ("effect", 1, 2)
    assert [(each["path"], each["change"]) for each in drift["differences"]] == [(path, change)]
    assert path in replayed.stderr and words in replayed.stderr


@pytest.mark.parametrize("reaction", ['ask("Repair my edit")', "sys.exit()"])
def test_another_drift_also_names_the_wrong_file(cli, upstream, reaction):
    asks_to_run(upstream, "sed -i s/$WORD/two/ notes.txt")
    careful = f"""
    def run(call, plain=run):
        result = plain(call)
        if "two" not in open("notes.txt").read():
            {reaction}
        return result
    work("work")
    """
    record(cli, SHELL + careful, env={"WORD": "one"})

    assert "The file notes.txt is not as recorded" in cli("replay", "run", status=3, env={"WORD": "other"}).stderr


def test_a_write_outside_the_project_does_not_hold_up_the_check(cli, upstream):
    asks_to_run(upstream, f"echo two >> notes.txt; {NOW}", "true")
    record(cli, '    open(os.path.expanduser("~/.agent-history"), "w").close()' + ALONE)

    assert cli.json("replay", "run")["ok"]


def test_what_the_program_writes_after_its_last_call_is_checked(cli, upstream):
    asks_to_run(upstream, NOW)
    record(cli, ALONE + '    open("last.txt", "w").write(os.environ["WORD"])', env={"WORD": "one"})

    assert cli.json("replay", "run", env={"WORD": "one"})["ok"]
    assert "last.txt" in cli("replay", "run", status=3, env={"WORD": "other"}).stderr


@pytest.mark.parametrize(("then", "now", "words"), [("0", "1", "but now fails"), ("1", "0", "but now succeeds")])
def test_another_outcome_is_drift(cli, upstream, then, now, words):
    asks_to_run(upstream, NOW, "cat notes.txt; echo $TOKEN; exit $STATUS")
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    record(cli, ALONE, env={"STATUS": then})

    replayed = replay_report(cli, status=3, env={"STATUS": now, "TOKEN": token})

    (drift,) = replayed.report["drifts"]
    assert drift["step"] == 1 and words in drift["message"] and "cat notes.txt" in drift["message"]
    assert token not in replayed.stderr + json.dumps(replayed.report)


def test_a_warning_run_lists_each_step_that_went_wrong(cli, upstream):
    asks_to_run(upstream, "echo $WORD > a.txt", "true", "echo $WORD > b.txt")
    record(cli, ALONE, env={"WORD": "one"})

    report = replay_report(cli, "--drift", "warn", status=3, env={"WORD": "other"}).report

    assert [(each["step"], each["differences"][0]["path"]) for each in report["drifts"]] == [(0, "a.txt"), (2, "b.txt")]


def test_a_passthrough_goes_live_with_the_result_that_went_wrong(cli, upstream):
    asks_to_run(upstream, NOW, "exit $STATUS")
    record(cli, ALONE, env={"STATUS": "0"})
    recorded = last_results(upstream)

    report = replay_report(cli, "--drift", "passthrough", env={"STATUS": "1"}).report

    assert report["forkedAtStep"] == 2 and last_results(upstream) == [recorded[0], "exit code 1"]


@pytest.mark.slow
def test_a_fork_sends_the_recorded_results_and_finds_the_recorded_state(cli, upstream, level):
    look = "stat -c %y notes.txt; cat build/stamp; git rev-parse HEAD"
    asks_to_run(upstream, COMMIT_AND_REVERT[0], f"mkdir build; {NOW} | tee build/stamp", look, NOW)
    record(cli, ALONE)
    recorded = last_results(upstream)

    cli("fork", "run", "--step", 2, "--id", "child")
    forked = last_results(upstream)

    assert forked[:3] == recorded[:3] and forked[3] != recorded[3]
    assert cli.json("replay", "child")["ok"]
    cli("fork", "child", "--step", 4, "--id", "grandchild")
    assert last_results(upstream) == forked


@pytest.mark.slow
def test_a_forks_prefix_gets_the_files_of_a_tool_that_cannot_run(cli, upstream, level, tmp_path_factory):
    registry = tmp_path_factory.mktemp("registry")
    put(registry, {"package": "code\n"})
    asks_to_run(upstream, f"cp {registry}/package vendored.txt", "cat vendored.txt")
    record(cli, ALONE)
    shutil.rmtree(registry)

    assert "vendored.txt is missing" in cli("replay", "run", status=3).stderr
    forked = cli("fork", "run", "--step", 1)

    assert last_results(upstream) == ["exit code 0", "code\nexit code 0"]
    assert "step 0" in forked.stderr and "put in place: vendored.txt" in forked.stderr


def test_a_forks_prefix_does_not_hide_that_todays_code_writes_other_files(cli, upstream):
    asks_to_run(upstream, "echo $WORD > a.txt", "true")
    record(cli, ALONE, env={"WORD": "one"})

    assert "a.txt" in cli("fork", "run", "--step", 1, status=3, env={"WORD": "other"}).stderr
    assert len(upstream.requests) == 3


def test_nothing_is_put_in_place_in_the_real_folder(cli, upstream, in_place):
    asks_to_run(upstream, f"mkdir -p build; {NOW} > build/stamp; echo $WORD > a.txt; test $WORD", "true")
    record(cli, ALONE, env={"WORD": "one"})
    recorded = Path("build/stamp").read_text(), os.stat("a.txt").st_mtime_ns

    cli("replay", "run", "--yes", env={"WORD": "one"})
    assert Path("build/stamp").read_text() != recorded[0] and os.stat("a.txt").st_mtime_ns != recorded[1]
    cli("fork", "run", "--step", 1, "--yes", status=3, env={"WORD": ""})
    assert Path("a.txt").read_text() != "one\n"


def test_no_file_that_is_put_in_place_leads_to_the_real_folder(cli, upstream, in_copy):
    make = f'mkdir build; pwd > where.txt; echo "echo $({NOW}) >> $PWD/build/log" > build/make.sh'
    asks_to_run(upstream, make, "sh build/make.sh")
    record(cli, ALONE)
    log = Path("build/log").read_text()

    assert cli.json("replay", "run")["ok"] and Path("build/log").read_text() == log


@pytest.mark.parametrize("is_clone", [False, True])
@pytest.mark.slow
def test_an_escaped_path_leads_into_the_copy(cli, upstream, in_copy, is_clone, tmp_path_factory):
    parent = tmp_path_factory.mktemp("odd")
    project = shutil.copytree(cli.folder, parent / "wörk dir" / "a (1)")
    spellings = [rf"{parent}/wörk\ dir/a\ \(1\)", f"{parent}/'wörk dir'/'a (1)'", f'{parent}/wörk" "dir/"a (1)"']
    asks_to_run(upstream, *(f"cd {each} && echo more >> notes.txt" for each in spellings))
    os.chdir(project)
    record(cli, SHELL + "    work(os.getcwd())", cwd=project)
    folder = shutil.copytree(project, parent / "my clone") if is_clone else project
    before = picture(parent, with_change_times=True)

    assert cli.json("replay", "run", cwd=folder)["ok"] and picture(parent, with_change_times=True) == before


def test_a_link_to_the_real_project_is_not_taken_for_the_copy(cli, upstream, in_copy, tmp_path_factory):
    (link := tmp_path_factory.mktemp("links") / "project").symlink_to(cli.folder)
    asks_to_run(upstream, f"rm {link}/notes.txt")
    record(cli, ALONE)

    assert "--yes" in cli("replay", "run", status=2).stderr


@pytest.mark.parametrize(("result", "status"), [("", 2), ("Shell cwd was reset to the project", 0)])
@pytest.mark.slow
def test_a_shell_that_stays_outside_the_project_is_not_taken_for_the_copy(cli, upstream, in_copy, result, status):
    replies = iter([{"command": "cd /somewhere/else"}, {"command": "rm -f notes.txt"}, None])
    upstream.answer = lambda request: Reply(
        tool_calls=[ToolRequest(name="Bash", args=args, id=args["command"])] if (args := next(replies)) else []
    )
    record(
        cli, SHELL + f'    run = lambda call: dict(role="tool", tool_call_id=call["id"], content={result!r}); work("")'
    )

    assert ("--yes" in cli("replay", "run", status=status).stderr) == bool(status)


def test_git_can_be_told_later_to_ignore_a_file_that_always_differs(cli, upstream):
    asks_to_run(upstream, f"{NOW} > junit.xml")
    record(cli, ALONE)

    assert "have git ignore" in cli("replay", "run", status=3).stderr
    put(cli.folder, {".git/info/exclude": "junit.xml\n"})
    assert cli.json("replay", "run")["ok"]


@pytest.mark.parametrize("redirection", ["> out.log", "| cat | tee out.log"])
@pytest.mark.slow
def test_the_file_that_took_the_output_is_not_the_programs_work(cli, upstream, redirection):
    asks_to_run(upstream, NOW, "sleep 0.2")
    command = " ".join(agent('    print("start", flush=True)' + ALONE))
    script = f"{EXECUTABLE} record --id run -- {command} {redirection}"
    subprocess.run(script, shell=True, check=True, capture_output=True, env=os.environ | cli.env)

    assert cli.json("replay", "run")["drifts"] == []


def test_a_masked_value_in_an_ignored_output_reaches_the_models_next_call(cli, upstream):
    cli("ignore", "--mask", r"job-\d+")
    start = f"job=job-$({NOW}); mkdir build; echo $job > build/job.pid; echo $job took $({NOW})"
    asks_to_run(upstream, start, lambda results: f"grep {results[0].split()[0]} build/job.pid")
    record(cli, ALONE)

    assert cli.json("replay", "run")["ok"]


def test_a_masked_value_in_a_path_is_followed(cli, upstream):
    cli("ignore", "--mask", r"job-\d+")
    start = f"job=job-$({NOW}); mkdir $job; echo $WORD > $job/out; echo $job"
    asks_to_run(upstream, start, lambda results: f"ls {results[0].split()[0]}")
    record(cli, ALONE, env={"WORD": "one"})

    assert cli.json("replay", "run", env={"WORD": "one"})["ok"]
    assert "/out is not as recorded" in cli("replay", "run", status=3, env={"WORD": "other"}).stderr


def test_overlapping_steps_are_compared_when_all_have_ended(cli, upstream):
    side_by_side = """
    from concurrent.futures import ThreadPoolExecutor
    list(ThreadPoolExecutor().map(work, ["slow", "quick"]))
    """
    until = "for i in $(seq 1000); do test -e {} && break; sleep .02; done".format
    slow = [f"echo half > slow.txt; touch build/began; {until('build/go')}; echo $WORD > slow.txt"]
    put(cli.folder, {"build/keep": ""})
    asks_to_run(upstream, slow=slow, quick=[until("build/began"), f"{NOW}; touch quick.txt", "touch build/go"])
    record(cli, SHELL + side_by_side, env={"WORD": "one"})

    assert cli.json("replay", "run", env={"WORD": "one"})["ok"]
    assert "slow.txt" in cli("replay", "run", status=3, env={"WORD": "other"}).stderr


def test_a_clone_without_the_snapshots_still_checks_the_files(cli, upstream, tmp_path_factory):
    asks_to_run(upstream, NOW, "echo $WORD >> notes.txt")
    record(cli, ALONE, env={"WORD": "one"})
    clone = shutil.copytree(cli.folder, tmp_path_factory.mktemp("clone") / "project")
    elsewhere = {"HOME": tmp_path_factory.mktemp("home"), "XDG_STATE_HOME": None}

    cli("replay", "run", cwd=clone, env=elsewhere | {"WORD": "one"})
    assert "notes.txt" in cli("replay", "run", cwd=clone, status=3, env=elsewhere | {"WORD": "other"}).stderr


def test_without_snapshots_the_summary_says_that_no_file_was_checked(cli, upstream):
    asks_to_run(upstream, NOW)
    record(cli, ALONE, "--no-workspace")

    replayed = replay_report(cli)

    assert replayed.report["ok"] and not replayed.report["workspace"]["filesChecked"]
    assert "No snapshots" in replayed.stderr


def test_a_change_belongs_to_the_step_that_asked_for_it(cli, upstream):
    """One tool runs before its answer has ended. The other runs after a call for a title."""
    early = """
    import threading
    def hasty():
        while not os.path.exists("build/asked"):
            time.sleep(0.01)
        open("early.txt", "w").close()
    history = [{"role": "user", "content": "work"}]
    ask("first")
    threading.Thread(target=hasty).start()
    answer = message(history)
    ask("title")
    open("late.txt", "w").close()
    ask([*history, answer, {"role": "tool", "tool_call_id": "c", "content": "ok"}])
    """

    def answer(request):
        if [each.content for each in prompt_of(request).messages] != ["work"]:
            return "text"
        put(cli.folder, {"build/asked": ""})
        while not (cli.folder / "early.txt").exists():
            time.sleep(0.01)
        return Reply(tool_calls=[ToolRequest(name="bash", args={}, id="c")])

    upstream.answer = answer
    record(cli, early, "--workspace", ".")

    steps = {change.path: entry.step for entry in read_journal(cli.store / "run") for change in entry.changes}
    assert (steps["early.txt"], steps["late.txt"]) == (1, 1) and len([e for e in events(cli) if e.numbered]) == 4
