import json

import pytest

from support.agents import agent, events, meta, record, stored_bytes
from support.forks import (
    CONVERSATION,
    PLAIN_TOOLS,
    SUPPORT_AGENT,
    WRAPPED_TOOLS,
    echo,
    effects,
    fork,
    provenances,
    support_desk,
)

pytestmark = pytest.mark.in_process


@pytest.fixture
def conversation(cli, upstream):
    upstream.answer = echo
    record(cli, CONVERSATION)
    upstream.requests.clear()


@pytest.fixture
def desk(cli, upstream):
    """Steps: 0 asks for look_up, 1 runs it, 2 asks for refund, 3 runs it, 4 reports."""
    upstream.answer = support_desk
    record(cli, WRAPPED_TOOLS + SUPPORT_AGENT)
    upstream.requests.clear()


def test_later_requests_hold_the_new_answer_and_the_child_replays_under_both_programs(cli, upstream, conversation):
    before = stored_bytes(cli.store / "run")
    report = fork(cli, "--step", 1, "--system", "bold", "--model", "n")

    assert [body["messages"][0]["content"] for body in upstream.bodies] == ["bold", "bold"]
    assert upstream.bodies[1]["messages"][4]["content"] == "bold/n(plain/m())"
    assert provenances(cli) == ["recorded", "live", "live"]
    assert (report["tokensSpent"]["inputTokens"], report["trace"]["liveModelCalls"]) == (20, 2)
    assert meta(cli, "child")["parent"]["step"] == report["atStep"] == 1
    assert stored_bytes(cli.store / "run") == before

    last = "bold/n(bold/n(plain/m()))"
    assert cli("replay", "child").stdout.split()[-1] == last
    updated = agent(CONVERSATION.replace("headers=", "model='n', headers="))
    assert cli("replay", "child", "--", *updated, env={"PROMPT": "bold"}).stdout.split()[-1] == last
    cli("replay", "child", "--", *updated, env={"PROMPT": "another"}, status=3)
    assert len(upstream.requests) == 2


def test_a_fork_of_a_fork_keeps_the_earlier_overrides(cli, upstream, conversation):
    fork(cli, "--step", 1, "--system", "bold")
    result = cli("fork", "child", "--site", "s2", "--model", "n")

    assert result.stdout.split()[-1] == "bold/n(bold/m(plain/m()))"
    assert "still hold" in result.stderr


@pytest.mark.parametrize("env", [{"PROMPT": "edited"}, {"TURNS": 1}, {"TURNS": 2}])
@pytest.mark.slow
def test_a_program_that_does_not_reach_the_step_is_drift_before_any_token(cli, upstream, conversation, env):
    report = fork(cli, "--step", 2, env=env, status=3)

    assert (report["ok"], report["divergedAtStep"]) == (False, env.get("TURNS", 0))
    assert upstream.requests == []
    assert not (cli.store / "child").exists()


def test_the_request_of_the_step_itself_may_differ(cli, upstream, conversation):
    changed = agent(CONVERSATION.replace('f"turn {turn}"', 'f"turn {turn or 0}" + "!" * turn'))
    assert cli("fork", "run", "--step", 1, "--reply", "mine", "--", *changed).stdout.split()[1:] == [
        "mine",
        "plain/m(mine)",
    ]


def test_only_here_spares_the_calls_of_another_agent(cli, upstream):
    upstream.answer = echo
    record(
        cli,
        """
        for system in ("planner", "critic", "planner"):
            print(ask([{"role": "system", "content": system}, {"role": "user", "content": "go"}]))
        """,
    )
    output = cli("fork", "run", "--step", 0, "--system", "new", "--only-here").stdout
    assert output.split() == ["new/m()", "critic/m()", "new/m()"]


@pytest.mark.parametrize("failure", ["429", "500", "disconnect"])
def test_an_injected_failure_reaches_the_program_whose_retry_goes_live(cli, upstream, failure):
    record(
        cli,
        """
        for attempt in range(2):
            try:
                print(answer := ask("hello"))
            except OSError:
                print(answer := "HTTP disconnect")
            if not answer.startswith("HTTP"):
                break
        """,
    )
    expected = [f"HTTP {failure}", "answer 2"]
    assert cli("fork", "run", "--id", "child", "--inject", failure).stdout.splitlines() == expected
    assert provenances(cli) == ["stub", "live"]
    assert cli("replay", "child").stdout.splitlines() == expected


def test_no_wrapped_tool_runs_again_where_the_recording_has_its_call(cli, in_place, upstream, desk):
    fork(cli, "--step", 2)

    assert provenances(cli) == ["recorded", "recorded", "live", "recorded", "live"]
    assert effects(cli) == ["look_up", "refund"]
    cli("replay", "child")


def test_a_new_tool_call_stops_the_fork_where_it_happened(cli, in_place, upstream, desk):
    report = fork(cli, "--step", 2, "--system", "escalate", status=3)

    assert report["divergedAtStep"] == 3
    assert effects(cli) == ["look_up", "refund"]


@pytest.mark.parametrize(("mode", "result", "ran"), [("stub", "unavailable", []), ("live", "done", ["escalate"])])
def test_tool_miss_stubs_or_runs_a_new_tool_call(cli, in_place, upstream, desk, mode, result, ran):
    fork(cli, "--step", 2, "--system", "escalate", "--tool-miss", mode)

    assert provenances(cli)[3] == mode
    assert result in upstream.bodies[-1]["messages"][-1]["content"]
    cli("replay", "child")
    assert effects(cli)[2:] == ran


def test_an_edited_result_of_a_wrapped_tool(cli, upstream, desk):
    output = cli("fork", "run", "--id", "child", "--site", "look_up", "--tool-result", '{"lost": true}').stdout

    assert output == '{"lost": true} + "refund done"\n'
    assert provenances(cli) == ["recorded", "stub", "live", "recorded", "live"]


@pytest.mark.parametrize(("step", "output", "live"), [(0, 'lost + "refund done"', 2), (2, '"look_up done" + lost', 1)])
def test_an_edited_result_of_an_unwrapped_tool_holds_in_every_later_request(cli, upstream, step, output, live):
    upstream.answer = support_desk
    record(cli, PLAIN_TOOLS + SUPPORT_AGENT)

    assert cli("fork", "run", "--id", "child", "--step", step, "--tool-result", '"lost"').stdout.strip() == output
    assert provenances(cli).count("live") == live
    assert cli("replay", "child").stdout.strip() == output


@pytest.mark.slow
def test_a_fork_from_a_checkpoint_compares_its_state_first(cli, upstream):
    source = """
    first = ask("one")
    boundary("checkpoint", {"name": "planned", "state": [first, os.environ.get("STATE")]})
    print(ask("two"))
    """
    record(cli, WRAPPED_TOOLS + source)

    fork(cli, "--checkpoint", "planned", env={"STATE": "other"}, status=3)
    assert len(upstream.requests) == 2
    fork(cli, "--checkpoint", "planned")
    assert provenances(cli) == ["recorded", "recorded", "live"]


def test_a_call_inside_a_wrapped_tool_is_forked_only_if_that_tool_may_run(cli, upstream):
    source = """
    print(tool("helper", {}, lambda headers: ask("one", headers=headers) + ask("two", headers=headers)))
    """
    record(cli, WRAPPED_TOOLS + source)

    assert "--tool-miss live" in cli("fork", "run", "--step", 2, status=2).stderr
    assert cli("fork", "run", "--step", 2, "--tool-miss", "live").stdout == "answer 1answer 3\n"


def test_the_parents_secrets_stay_redacted_in_the_child(cli, upstream):
    secret = "quiet-harbour-lantern"
    upstream.answer = lambda request: f"the word is {secret}"
    record(cli, CONVERSATION, "--redact", "quiet-[a-z-]+")
    result = cli("fork", "run", "--step", 1, "--system", f"guard {secret}")

    assert secret in result.stdout
    assert secret in upstream.bodies[-1]["messages"][2]["content"]
    assert secret.encode() not in stored_bytes(cli.store)


def test_a_dry_run_sends_and_writes_nothing(cli, upstream, conversation):
    before = stored_bytes(cli.store)
    plan = fork(cli, "--site", "s1", "--model", "n", "--dry-run")

    assert (plan["dryRun"], plan["atStep"], plan["stepModel"], plan["provider"]) == (True, 1, "m", "openai")
    assert plan["overrides"] == {"system": False, "model": "n"}
    assert (upstream.requests, stored_bytes(cli.store)) == ([], before)


def test_no_run_sends_the_one_call(cli, upstream, conversation):
    (cli.folder / "agent.py").unlink()
    result = cli("fork", "run", "--id", "child", "--step", 1, "--system", "bold", "--no-run")

    assert result.stdout == "bold/m(plain/m())\n"
    assert [request.headers["authorization"] for request in upstream.requests] == [
        f"Bearer {cli.env['OPENAI_API_KEY']}"
    ]
    assert [(event.step, event.provenance) for event in events(cli, "child")] == [(0, "recorded"), (1, "live")]
    cli("doctor", "child")


def test_a_stranger_s_session_runs_nothing_and_chooses_no_host(cli, upstream, conversation):
    cli("pack", "run", "run.bundle")
    unset = {"OPENAI_BASE_URL": None}

    assert "--trust" in cli("fork", "run.bundle", "--step", 1, status=2).stderr
    assert "--upstream" in cli("fork", "run.bundle", "--step", 1, "--no-run", env=unset, status=2).stderr
    fork(cli, "--step", 1, "--trust", "--base-url", f"{upstream.url}/v1", parent="run.bundle", env=unset)
    assert meta(cli, "child")["foreign"]
    assert len(upstream.requests) == 2


def test_bad_usage_gets_one_sentence_and_changes_nothing(cli, upstream, conversation):
    before = stored_bytes(cli.store)
    for flags, words in [
        ([], "steps 0, 1, 2"),
        (["--step", 9], "no step 9"),
        (["--site", "s"], "s0, s1, s2"),
        (["--step", 0, "--reply", "x", "--inject", "429"], "Give one"),
        (["--step", 0, "--tool-result", "{"], "not JSON"),
        (["--step", 0, "--tool-result", "1"], "reads no result"),
        (["--step", 0, "--system-file", "missing"], "Cannot read"),
        (["--step", 0, "--provider", "nobody"], "no provider"),
        (["--step", 0, "--provider", "anthropic"], "--model"),
        (["--step", 0, "--api-key-env", "UNSET"], "not set"),
        (["--step", 0, "--id", "run", "--force"], "only another fork"),
    ]:
        assert words in cli("fork", "run", *flags, status=2).stderr
    assert (upstream.requests, stored_bytes(cli.store)) == ([], before)


def test_a_missing_key_for_a_default_host_is_found_before_anything_runs(cli, upstream, conversation):
    flags = "--step", 1, "--provider", "openrouter", "--dry-run", "--check-provider"
    unset = {"OPENROUTER_API_KEY": None, "OPENROUTER_BASE_URL": None}
    assert "OPENROUTER_API_KEY" in cli("fork", "run", *flags, env=unset, status=2).stderr
    assert json.loads(cli("fork", "run", *flags, "--json").stdout)["providerChecked"]


def test_draws_made_with_no_code_change_replay_in_the_prefix_and_in_the_child(cli, upstream):
    record(cli, "import uuid\nfor turn in range(3): print(ask(str(uuid.uuid4())))")
    output = cli("fork", "run", "--id", "child", "--step", 1).stdout

    assert output.split()[1::2] == ["1", "4", "5"]
    assert cli("replay", "child").stdout == output


def test_an_edited_result_of_a_shell_tool_is_its_output(cli, in_place, upstream):
    cli("record", "--id", "run", "--", "sh", "-c", "agentrewind exec -- sh -c 'echo ran | tee -a effects'")

    assert cli("fork", "run", "--step", 0, "--tool-result", '"edited"').stdout.strip() == "edited"
    assert effects(cli) == ["ran"]
