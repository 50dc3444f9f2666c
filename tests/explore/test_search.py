import json
import shutil
import signal
import threading
from pathlib import Path

import pytest

from agentrewind.plugin import Reply
from support.agents import agent, meta, record, stored_bytes
from support.cli import validate
from support.forks import CONVERSATION, SUPPORT_AGENT, WRAPPED_TOOLS, echo, fork, support_desk, write_json
from support.upstream import Answer, prompt_of

pytestmark = pytest.mark.in_process

CANDIDATES = [word for name in ("calm", "bold", "terse") for word in ("--candidate", f"{name.title()}::{name}")]
BOLD_WINS = ["--step", 1, *CANDIDATES, "--goal-contains", "BOLD"]


@pytest.fixture
def conversation(cli, upstream):
    upstream.answer = echo
    record(cli, CONVERSATION)
    upstream.requests.clear()


def search(cli, *flags, **options):
    return cli.json("search", "run", *flags, **options)


def sequences(report):
    return [[action["id"] for action in node["actionSequence"]] for node in report["nodes"]]


def manifest_of(cli):
    (path,) = cli.store.glob("searches/*.json")
    validate(manifest := json.loads(path.read_text()), "search-manifest")
    return manifest


@pytest.mark.parametrize("strategy", ["beam", "monte-carlo", "ucb", "mcts", "alpha-zero"])
@pytest.mark.slow
def test_each_strategy_finds_the_planted_best_within_its_budget_and_repeats_itself(
    cli, upstream, conversation, strategy
):
    flags = [*BOLD_WINS, "--strategy", strategy, "--max-rollouts", 4, "--seed", 7, "--concurrency", 2]
    first, second = search(cli, *flags), search(cli, *flags)

    assert first["best"]["action"]["id"] == first["bestBranch"]["actionSequence"][0]["id"] == "bold"
    assert first["rollouts"] == (3 if strategy == "beam" else 4)
    assert len(upstream.requests) == 2 * 2 * first["rollouts"]
    assert first["tokensSpent"]["outputTokens"] == 5 * 2 * first["rollouts"]
    assert sequences(first) == sequences(second)
    assert first["best"]["id"] == second["best"]["id"]


@pytest.mark.parametrize("strategy", ["beam", "mcts", "puct"])
@pytest.mark.slow
def test_tree_strategies_solve_two_decisions_that_no_single_override_solves(cli, upstream, conversation, strategy):
    flags = ["--step", 1, *CANDIDATES[:4], "--goal-contains", "calm/m(bold/m(", "--strategy", strategy]
    assert "best" not in search(cli, *flags, "--max-rollouts", 2, status=1)

    report = search(cli, *flags, "--max-depth", 2, "--stop-score", 1)
    best, nodes = report["best"], {node["id"]: node for node in report["nodes"]}
    assert [action["id"] for action in best["actionSequence"]] == ["bold", "calm"]
    assert (nodes[best["parentId"]]["action"]["id"], best["atStep"], best["depth"]) == ("bold", 2, 2)
    assert best["tokensSpent"]["outputTokens"] == 5
    assert report["stoppedReason"] == "stopScore"
    assert "calm/m(bold/m(plain/m()))" in cli("replay", best["sessionId"]).stdout


@pytest.mark.parametrize("concurrency", [1, 3])
def test_the_token_budget_is_kept(cli, conversation, concurrency):
    report = search(cli, *BOLD_WINS, "--strategy", "ucb", "--max-tokens", 80, "--concurrency", concurrency)

    assert (report["rollouts"], report["stoppedReason"]) == (2, "maxTokens")


def test_the_budget_holds_where_the_provider_reports_no_usage(cli, upstream, conversation):
    upstream.answer = lambda request: {"choices": [{"message": {"role": "assistant", "content": "bold"}}]}
    report = search(cli, *BOLD_WINS, "--strategy", "ucb", "--max-tokens", 10, status=1)

    assert (report["rollouts"], report["stoppedReason"], report["tokensSpent"]["inputTokens"]) == (1, "maxTokens", None)
    assert len(upstream.requests) == 1


def test_models_are_swept_over_the_actions_that_name_none(cli, conversation):
    actions = write_json(cli.folder / "a.json", [{"id": "a", "system": "bold"}, {"label": "As is", "model": "x"}])
    flags = "--actions", actions, "--model", "m", "--model", "n", "--no-run"
    report = search(cli, "--step", 2, *flags, "--goal-regex", "^bold/n")

    assert [(node["action"]["id"], node["score"]) for node in report["nodes"]] == [("a-m", 0), ("a-n", 1), ("as-is", 0)]


def test_the_prefix_does_not_count_and_no_winner_is_exit_1(cli, upstream):
    upstream.answer = support_desk
    record(cli, WRAPPED_TOOLS + SUPPORT_AGENT)
    flags = "--step", 2, "--candidate", "up::escalate"

    assert "winner  none" in cli("search", "run", *flags, "--goal-tool", "look_up", status=1).stdout
    stopped = search(cli, *flags, "--goal-tool", 'escalate={"order": 7}')["best"]
    assert stopped["divergedAtStep"] == 3
    assert "--tool-miss" in cli("search", "promote", stopped["sessionId"], status=2).stderr


def test_half_a_run_is_not_scored(cli, upstream):
    upstream.answer = support_desk
    record(cli, WRAPPED_TOOLS + SUPPORT_AGENT)
    (cli.folder / "short.py").write_text("def score(rollout): return 1 / len(rollout['trace'])")
    report = search(cli, "--step", 2, "--candidate", "up::escalate", "--candidate", "same::", "--scorer", "short.py")

    assert (report["nodes"][0]["score"], report["best"]["action"]["id"]) == (None, "same")


@pytest.mark.parametrize(
    ("recorded", "ending", "wins"),
    [(0, "sys.exit(4)", False), (1, "1 / 0", False), (4, "sys.exit(4)", True), (4, "sys.exit(5)", False)],
)
def test_a_rollout_that_crashes_cannot_win(cli, upstream, recorded, ending, wins):
    upstream.answer = echo
    record(cli, f"if 'calm' in ask('Hi'): {ending}\nsys.exit({recorded})", status=recorded)
    report = search(cli, *CANDIDATES[:2], "--goal-contains", "calm", "--pass-score", 0, status=int(not wins))

    assert ("crashed" in report["nodes"][0]["reason"]) != wins


def test_a_failed_rollout_is_retried_counted_and_costs_no_other(cli, upstream, conversation):
    def flaky(request):
        system, is_last = prompt_of(request).messages[0].content, len(prompt_of(request).messages) > 4
        if system == "terse" or (system == "bold" and is_last and len(upstream.requests) < 5):
            return Answer(b"{}", 401 if system == "terse" else 503)
        return echo(request)

    upstream.answer = flaky
    nodes = search(cli, *BOLD_WINS, "--retry-attempts", 3, "--retry-base-delay-ms", 1, "--rate-limit", 1000)["nodes"]

    assert [(node["score"], node["attempts"]) for node in nodes] == [(0, 1), (1, 2), (None, 1)]
    assert nodes[1]["tokensSpent"]["outputTokens"] == 15
    assert "401" in nodes[2]["error"]
    assert cli.json("stats", ".rewind")["usage"]["outputTokens"] == 5 * (3 + 2 + 3)


def test_a_search_whose_rollouts_all_fail_stops_early(cli, upstream, conversation):
    upstream.answer = lambda request: Answer(b"{}", 401)
    report = search(cli, *BOLD_WINS, "--strategy", "ucb", "--max-rollouts", 99, "--no-run", status=1)

    assert (report["rollouts"], report["stoppedReason"]) == (5, "errors")


def test_a_rollout_that_hangs_is_stopped_and_is_no_drift(cli, conversation):
    hangs = agent("time.sleep(60)", "hangs.py")
    report = search(cli, "--step", 1, *CANDIDATES[:2], "--goal-contains", "x", "--timeout", 1, "--", *hangs, status=1)

    assert "timed out" in report["nodes"][0]["error"]


def test_drift_in_the_prefix_ends_the_search_before_any_token(cli, upstream, conversation):
    report = search(cli, *BOLD_WINS, env={"TURNS": 0}, status=3)

    assert (report["rollouts"], report["stoppedReason"], upstream.requests) == (1, "drift", [])


def test_ctrl_c_keeps_what_has_finished(cli, upstream, conversation):
    arrived, released = threading.Event(), threading.Event()

    def stalls(request):
        if prompt_of(request).messages[0].content == "terse":
            arrived.set()
            released.wait(60)
        return echo(request)

    upstream.answer = stalls
    process = cli.start("search", "run", *BOLD_WINS)
    assert arrived.wait(60)
    assert (manifest_of(cli)["stoppedReason"], manifest_of(cli)["bestNodeId"]) == ("running", "n2")
    process.send_signal(signal.SIGINT)
    output, _ = process.communicate(timeout=60)
    released.set()

    assert (process.returncode, manifest_of(cli)["stoppedReason"]) == (130, "interrupted")
    assert [node["score"] for node in manifest_of(cli)["nodes"]] == [0, 1, None]
    assert "Bold, with 1" in output


def test_one_lucky_rollout_does_not_win_by_the_lower_bound(cli, upstream, conversation):
    scores = {"calm": iter([0.9] * 9), "bold": iter([1])}
    upstream.answer = lambda request: str(next(scores[prompt_of(request).messages[0].content]))
    (cli.folder / "s.sh").write_text('#!/bin/sh\nsed \'s/.*"outputs":..//; s/".*//\'\n')
    (cli.folder / "s.sh").chmod(0o755)
    actions = [{"id": "calm", "system": "calm", "prior": 1}, {"id": "bold", "system": "bold"}]
    flags = "--strategy", "alpha-zero", "--puct-exploration", 9, "--max-rollouts", 5, "--best-branch-by", "lcb"
    file = write_json(cli.folder / "a.json", actions)
    report = search(cli, "--step", 2, "--no-run", "--actions", file, "--scorer", "s.sh", *flags)

    assert (report["best"]["action"]["id"], report["bestBranch"]["actionSequence"][0]["id"]) == ("bold", "calm")


def test_no_secret_reaches_the_manifest(cli, conversation):
    key = cli.env["OPENAI_API_KEY"]
    report = search(cli, "--step", 2, "--candidate", f"a::use {key}", "--goal-regex", f"use|{key}")

    assert key not in json.dumps(report)
    assert key.encode() not in stored_bytes(cli.store)
    assert str(cli.folder) not in json.dumps(manifest_of(cli))


@pytest.mark.slow
def test_a_promoted_case_is_verified_in_a_clone_among_forks_rollouts_and_failed_runs(cli, upstream, conversation):
    report = search(cli, *BOLD_WINS)
    shown = cli.json("search report", report["searchId"][:12])
    assert (shown["nodes"], shown["bestSessionPath"]) == (report["nodes"], report["best"]["sessionPath"])

    case = cli.json("search promote", report["best"]["sessionPath"])
    assert (case["id"], case["expected"]["score"], meta(cli, "run-bold")["origin"]) == ("run-bold", 1, "promoted")
    assert "--force" in cli("search", "promote", status=2).stderr
    cli("search", "promote", report["searchId"], "--force")
    assert "not a promoted case" in cli("search", "promote", "--id", "run", "--force", status=2).stderr
    assert "not a rollout" in cli("search", "promote", "run", status=2).stderr

    fork(cli, "--step", 0, "--inject", 500)
    cli("record", "--id", "failed", "--", *agent("ask('x'); sys.exit(1)", "fails.py"), status=1)
    cli("record", "--id", "killed", "--", *agent("ask('x'); os.kill(os.getpid(), 9)", "dies.py"), status=137)
    clone = Path(shutil.copytree(cli.folder, f"{cli.folder}-clone", ignore=shutil.ignore_patterns("vault.enc")))
    keyless = dict.fromkeys(cli.env)
    verified = cli.json("verify", cwd=clone, env=keyless, status=1)
    verdicts = {session["id"]: session["ok"] for session in verified["sessions"]}
    assert verdicts == {"failed": True, "run": True, "run-bold": False}  # The program has not adopted the change.
    assert cli.json("search report", cwd=clone)["bestSessionPath"].startswith(str(clone))

    for name in ("run", "searches"):
        shutil.rmtree(clone / ".rewind" / name)
    cli("verify", "run-bold", cwd=clone, env=keyless | {"PROMPT": "bold"})
    cli("verify", "run-bold", cwd=clone, env=keyless | {"PROMPT": "calm"}, status=1)


def test_bad_usage_and_dry_runs_spend_and_write_nothing(cli, upstream, conversation):
    before, goal = stored_bytes(cli.store), ["--goal-contains", "x"]
    write_json(cli.folder / "bad.json", [{"sytem": "typo"}])
    for flags, words in [
        (CANDIDATES, "There is no goal"),
        (goal, "nothing to try"),
        (["--candidate", "unlabelled", *goal], "no label"),
        (["--candidate", "a::1", "--candidate", "A::2", *goal], "Two candidates"),
        (["--actions", "bad.json", *goal], "sytem"),
        (["--actions", "agent.py", *goal], "not JSON"),
        ([*CANDIDATES, "--goal-regex", "("], "not a regular expression"),
        ([*CANDIDATES, "--goal-json", "a"], "PATH=VALUE"),
        ([*CANDIDATES, "--scorer", "missing.py"], "Cannot run the scorer"),
        ([*CANDIDATES, "--judge", "missing.json"], "does not exist"),
        ([*CANDIDATES, *goal, "--strategy", "ucb", "--max-depth", 2], "mcts"),
        ([*CANDIDATES, *goal, "--stop-score", "nan"], "finite"),
    ]:
        assert words in cli("search", "run", "--step", 1, *flags, status=2).stderr
    assert "no search" in cli("search", "report", status=2).stderr
    assert search(cli, *BOLD_WINS, "--max-depth", 2, "--dry-run")["budget"] == {"maxRollouts": 12, "maxDepth": 2}
    assert (upstream.requests, stored_bytes(cli.store)) == ([], before)


def test_recorded_text_stays_text_on_the_terminal(cli, upstream, conversation):
    upstream.answer = lambda request: Reply(text="x")
    result = cli("search", "run", "--step", 2, "--no-run", "--candidate", "\x1b[31m[red]::a", "--goal-contains", "x")

    assert "\x1b" not in result.stdout + result.stderr


@pytest.mark.parametrize("words", ["fork", "compare", "search --candidate a::A --goal-contains x"])
def test_checking_the_provider_spends_nothing(cli, upstream, words):
    record(cli, "ask('Hi')")

    plan = json.loads(cli(*words.split(), "--check-provider", "--json").stdout)

    assert plan["dryRun"] and len(upstream.requests) == 1


def test_shared_options_may_come_before_report(cli):
    failed = cli("search", "--store", "elsewhere", "--json", "report", status=2)

    assert failed.stderr == cli("search", "report", "--store", "elsewhere", status=2).stderr
