"""A replay that leaves its recording fails, and says where."""

import json

import pytest

from agentrewind_cli.engine.differences import word_edits
from support.agents import agent, meta, record, replay_report

PROMPTED = """
    system = open("prompt.txt").read()
    print(ask([{"role": "system", "content": system}, {"role": "user", "content": "Hi"}]))
"""


def rerun(cli, source, *flags, status=3):
    return replay_report(cli, *flags, "--", *agent(source, "changed.py"), status=status)


def test_one_changed_word_is_shown_though_the_program_swallows_the_error(cli, upstream):
    lines = [f"Rule {number}: answer politely and keep it short." for number in range(1, 41)]
    (cli.folder / "prompt.txt").write_text("\n".join(lines))
    record(cli, PROMPTED)
    lines[26] = lines[26].replace("politely", "rudely")
    (cli.folder / "prompt.txt").write_text("\n".join(lines))

    result = replay_report(cli, status=3)

    assert result.stdout == "HTTP 400\n"
    assert "line 27: Rule 27: answer [-politely-]{+rudely+} and keep it short." in result.stderr
    assert "$.messages[0].content" in result.stderr and "at step 0" in result.stderr
    assert len(result.stderr.splitlines()) < 25
    assert (result.report["outcome"], result.report["childExit"], result.report["liveCalls"]) == ("drift", 0, 0)
    assert len(upstream.requests) == 1


def test_a_reworded_request_is_compared_with_the_one_that_was_due_and_not_a_short_one(cli, upstream):
    record(cli, "ask('Please sum up the whole of this long report'); ask('Thanks')")

    (drift,) = rerun(cli, "ask('Translate it into French')").report["drifts"]

    assert drift["step"] == 0


def test_the_program_gets_an_error_that_no_client_retries(cli, upstream):
    record(cli, "ask('Hi')")

    seen = rerun(cli, "r = chat('Bye'); print(r.status, r.headers['x-should-retry'], json.load(r)['error']['message'])")

    assert seen.stdout.startswith("400 false agentrewind: drift.")
    assert not any(map(str.isdigit, seen.stdout[3:]))


def test_stopping_early_is_drift_and_wins_over_the_exit_status(cli, upstream):
    record(cli, "ask('a'); ask('b'); ask('c')")

    report = rerun(cli, "ask('a'); sys.exit(7)").report

    assert [(drift["kind"], drift["step"]) for drift in report["drifts"]] == [("unused", 1)]
    assert (report["unusedSteps"], report["childExit"]) == ([1, 2], 7)


def test_an_extra_call_never_goes_live(cli, upstream):
    record(cli, "ask('a')")

    repeated, new = rerun(cli, "ask('a'); print(ask('a'))"), rerun(cli, "ask('a'); print(ask('b'))")

    assert repeated.stdout == new.stdout == "HTTP 400\n"
    assert "already used" in repeated.stderr and "never recorded" in new.stderr
    assert len(upstream.requests) == 1


def test_a_similar_request_is_not_the_same(cli, upstream):
    source = "print(ask('Extract the total. ' * 200 + 'Invoice {}'))"
    record(cli, source.format(1041))

    assert "[-1041-]{+1042+}" in rerun(cli, source.format(1042)).stderr


def test_a_changed_uuid_or_time_is_shown_whole():
    old, new = "d37d7ee0-ee71-45c5-9cdd-d2eb5ac150b7", "8fc4838d-4e5a-4d0b-9cdd-e7250694961a"

    edits = word_edits(f"Ticket {old}, at 09:15:02.", f"Ticket {new}, at 09:48:02.")

    assert [edit for edit in edits if edit[0] != edit[1]] == [(old, new), ("09:15:02", "09:48:02")]


def test_a_changed_phrase_is_shown_as_one(cli, upstream):
    record(cli, "ask('Always pay at once, please.')")

    assert "[-Always pay-]{+Never refund+} at once" in rerun(cli, "ask('Never refund at once, please.')").stderr


def test_the_report_names_the_site_and_keeps_text_as_text(cli, upstream):
    source = "ask('first'); ask({!r}, headers={{'X-AgentRewind-Site': 'triage'}})"
    record(cli, source.format("plain"))

    report = rerun(cli, source.format("\x1b[2J[bold]x")).stderr

    assert "at step 1 (site triage)" in report and "[bold]x" in report
    assert "\x1b" not in report


def test_warn_serves_the_next_answers_and_lists_every_drift(cli, upstream):
    record(cli, "print([ask(each) for each in ('one', 'two', 'three')])")

    result = rerun(cli, "print([ask(each) for each in ('uno', 'two', 'tres')])", "--drift", "warn")

    assert result.stdout == "['answer 1', 'answer 2', 'answer 3']\n"
    assert [drift["step"] for drift in result.report["drifts"]] == [0, 2]
    assert "[-one-]{+uno+}" in result.stderr and "[-three-]{+tres+}" in result.stderr
    assert len(upstream.requests) == 3


@pytest.mark.slow
def test_passthrough_is_a_fork_at_the_first_miss(cli, upstream):
    record(cli, "print([ask(each) for each in 'abc'])")
    before = (cli.store / "run" / "events.jsonl").read_bytes()

    result = rerun(cli, "print([ask(each) for each in 'axc'])", "--drift", "passthrough", status=0)

    assert result.stdout == "['answer 1', 'answer 4', 'answer 5']\n"
    assert (result.report["outcome"], result.report["forkedAtStep"], result.report["liveCalls"]) == ("forked", 1, 2)
    rows = cli.json("inspect", result.report["child"])
    assert [row["provenance"] for row in rows] == ["recorded", "live", "live"]
    assert cli("replay", result.report["child"]).stdout == result.stdout
    assert (cli.store / "run" / "events.jsonl").read_bytes() == before
    assert json.loads(cli("replay", "latest", "--json").stdout)["session"] == "run"


def test_passthrough_without_a_miss_leaves_nothing(cli, upstream):
    record(cli, "ask('a')")

    assert replay_report(cli, "--drift", "passthrough").report["outcome"] == "ok"
    assert [path.name for path in cli.store.iterdir() if path.is_dir()] == ["run"]


def test_a_failed_run_keeps_its_outcome_and_is_recorded_again_with_force(cli, upstream):
    record(cli, "ask('a'); sys.exit(5)", status=5)
    assert meta(cli)["exitStatus"] == 5
    assert replay_report(cli, status=5).report["outcome"] == "ok"

    assert "--force" in record(cli, "ask('b')", status=2).stderr
    assert len(upstream.requests) == 1
    record(cli, "ask('b')", "--force")
    assert meta(cli)["exitStatus"] == 0
