from agentrewind_cli.analysis.effects.hints import hint_for
from support.log_formats import atif, atif_call, run_in
from support.logs import Log, write


def delegation(**reference):
    return atif_call("delegate", {}, subagent_trajectory_ref=[reference])


def test_usage_and_copied_steps(tmp_path):
    metrics = {"prompt_tokens": 9, "completion_tokens": 4, "cached_tokens": 3, "cost_usd": 0.5}
    step = atif_call("bash", {"command": "ls"}, content=[{"type": "text", "text": "a"}]) | {"metrics": metrics}
    log = Log(write(tmp_path / "t.json", atif(step | {"is_copied_context": True}, step, {"source": "robot"})))
    [reply], [call] = log.replies, log.calls
    assert (reply.usage.input_tokens, reply.usage.cache_read_tokens, reply.usage.cost_usd) == (9, 3, 0.5)
    assert (call.result, log.skipped) == ("a", {"step of unknown type 'robot'": 1})


def test_an_editor_s_command_is_no_shell_command_and_its_paths_may_be_elsewhere(tmp_path):
    args = {"command": "create", "path": "/app/a", "file_text": "x"}
    step = atif_call("str_replace_editor", args, content="File created successfully at: /app/a")
    [call] = Log(write(tmp_path / "t.json", atif(step))).calls
    assert (call.category, call.command, call.changes[0].action) == ("write", None, "create")
    assert "may be a container's" in hint_for(call).text


def test_nested_subagents_count_once_whether_or_not_a_step_refers_to_them(tmp_path):
    nested = [run_in("atif") | {"trajectory_id": id} for id in ("lost", "sub")]
    document = atif(delegation(trajectory_id="sub"), subagent_trajectories=nested)
    log = Log(write(tmp_path / "t.json", document), subagents=False)
    assert [(call.lane, call.parent) for call in log.calls] == [
        ("0", None),
        ("sub", log.calls[0].began),
        ("lost", None),
    ]
    assert len({event.extra["id"] for event in log.events if event.kind == "model_call"}) == 3


def test_other_files_are_followed_once_and_only_inside_the_folder(tmp_path):
    outside = write(tmp_path / "outside.json", run_in("atif"))
    write(tmp_path / "run/sub.json", run_in("atif"))
    write(tmp_path / "run/next.json", run_in("atif") | {"continued_trajectory_ref": "t.json"})
    (tmp_path / "run/link.json").symlink_to(outside)
    steps = [delegation(trajectory_path=name) for name in ("sub.json", "../outside.json", str(outside), "link.json")]
    path = write(tmp_path / "run/t.json", atif(*steps, continued_trajectory_ref="next.json"))
    log = Log(path)
    assert [call.lane for call in log.calls if call.command] == ["sub", "0"]
    assert log.skipped == {"reference to a trajectory that is not in this folder": 3}
    assert Log(path, subagents=False).counts["shell_calls"] == 0


def test_the_final_totals_stand_in_for_missing_counts_or_mark_the_sum_as_partial(tmp_path):
    def usage(step, total):
        document = atif(step, final_metrics={"total_completion_tokens": total})
        found = Log(write(tmp_path / "a.json", document)).replies[0].usage
        return found.output_tokens, found.is_partial

    counted = {"metrics": {"completion_tokens": 5}}
    assert [usage({}, 9), usage(counted, 9), usage(counted, 5)] == [(9, False), (5, True), (5, False)]


def test_a_declined_call(tmp_path):
    step = atif_call("Bash", {}, content="The user doesn't want to proceed with this.", extra={"is_error": True})
    assert Log(write(tmp_path / "a.json", atif(step))).calls[0].outcome == "refused"


def test_a_folder_lists_a_trajectory_without_its_parts_and_counts_them_once(cli, tmp_path):
    write(tmp_path / "job/run.json", atif({}, session_id="main", continued_trajectory_ref="run.cont-1.json"))
    write(tmp_path / "job/run.cont-1.json", atif({"metrics": {"completion_tokens": 5}}, session_id="part"))
    write(tmp_path / "job/run.other.json", atif({}, session_id="other"))
    assert sorted(row["id"] for row in cli.json("logs", tmp_path / "job")) == ["main", "other"]
    assert cli.json("stats", tmp_path / "job")["usage"]["outputTokens"] == 5
