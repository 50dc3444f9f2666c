import json
import shutil
import webbrowser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrewind_cli.analysis.redacted import RedactedSession
from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import Checkpoint, Message, ToolCall
from agentrewind_cli.views.report.texts import Texts
from support.in_process import InProcess
from support.logs import write
from support.reports import data_of, run_search, text_of, write_shop
from support.sessions import agent_run, chat, user, write_session

KEY = "sk-ant-api03-" + "Zx9Qw8Er7Ty6Ui5Op4As3Df2Gh1Jk0Lm" * 2


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return InProcess(tmp_path, capfd)


def report(cli, *args, **options):
    cli("report", *args, "--out", "r.html", **options)
    return cli.folder / "r.html"


def claude_log(cli, *prompts):
    line = {"type": "user", "sessionId": "s1", "parentUuid": None, "timestamp": "2026-03-01T12:00:00Z"}
    lines = [line | {"uuid": str(n), "message": {"role": "user", "content": text}} for n, text in enumerate(prompts)]
    return write(cli.folder / "s1.jsonl", lines)


def test_it_holds_the_steps_with_their_cost_hints_and_annotations(cli):
    write_shop(cli)
    cli("annotate", "shop", "--step", 2, "The card expired.")
    written = cli.json("report", "shop", "--out", "out/r.html")
    path = cli.folder / "out/r.html"
    assert written == {"path": "out/r.html", "bytes": path.stat().st_size, "sessions": ["shop"], "searches": []}

    (run,) = (data := data_of(path))["runs"]
    steps = [row for row in run["rows"] if not row.get("sharesStep")]
    assert [row["kind"] for row in steps] == ["model", "model", "tool", "tool", "tool", "draw", "checkpoint", "message"]
    assert [row["step"] for row in steps] == list(range(8))
    assert steps[0]["usage"]["costUsd"] == pytest.approx(10 * 2.5e-6 + 5 * 10e-6)
    assert steps[2]["error"] and steps[3]["destructive"] == ["rm"]
    assert "notes.txt" in text_of(data, steps[3]["rollback"])
    assert [(each["step"], each["text"]) for each in run["annotations"]] == [(2, "The card expired.")]
    assert str(cli.folder) not in path.read_text()


@pytest.mark.parametrize("words", ["</script><script>alert(1)</script>", "<!--<script>", "$data ${style}", "\ud800\0"])
def test_recorded_text_cannot_leave_the_data(cli, words):
    write_session(cli.store / "a", [Message(role="user", text=words), Checkpoint(name="c", state=[words])], title=words)
    path = report(cli, "a")
    assert path.read_text().count("<script") == path.read_text().count("</script") == 2
    data = data_of(path)
    assert text_of(data, data["runs"][0]["rows"][0]["parts"][0][1]) == words


def test_an_id_is_text_in_the_title(cli):
    write_shop(cli).path.rename(cli.store / "<img src=x>")
    assert "<title>&lt;img src=x&gt; " in report(cli, "<img src=x>").read_text()


@pytest.mark.parametrize(
    ("secret", "options"),
    [(KEY, {}), ("blue-heron-417-x", {"env": {"SHOP_TOKEN": "blue-heron-417-x"}}), ("ACCT-99812", {})],
)
def test_a_secret_is_in_no_field_of_a_session_or_a_log(cli, secret, options):
    write_shop(cli, words=secret)
    cli("annotate", "shop", "--step", 0, f"see {secret}", "--author", secret, "--tag", secret)
    page = report(cli, "shop", claude_log(cli, f"use {secret}"), "--redact", r"ACCT-\d+", **options).read_text()
    assert secret[-9:] not in page and "use [redacted:1]" in page


def test_a_secret_that_the_other_session_gives_away_goes_even_where_it_is_cut_short(cli):
    secret = "q7Lm2Xv9Rt4Bn8Kc3Zp6Wd1Hs5"
    write_session(cli.store / "a", [Message(role="user", text=f"{'word ' * 29}{secret}")])
    assert secret in report(cli, "a").read_text()
    other = claude_log(cli, "Go.", f"curl -H 'Authorization: Bearer {secret}'")
    assert secret[:8] not in report(cli, "a", other).read_text()


def paragraph(number):
    return f"Finding {number}: " + " ".join(f"w{number}x{n}" for n in range(150)) + "\n"


GROWING = {
    "messages": lambda turns: agent_run(*(("read", {"n": n}, paragraph(n)) for n in range(turns))),
    "one prompt": lambda turns: (chat([user("".join(map(paragraph, range(n + 1))))], "ok") for n in range(turns)),
    "state": lambda turns: (
        Checkpoint(name="graph", state={"n": n, "messages": list(map(paragraph, range(n + 1))), "left": turns - n})
        for n in range(turns)
    ),
    "arguments": lambda turns: (
        ToolCall(name="t", args={"seen": list(map(paragraph, range(n)))}) for n in range(turns)
    ),
}


@pytest.mark.parametrize("history", GROWING)
def test_size_grows_with_what_is_new(cli, history):
    sizes = []
    for turns in (16, 32, 64):
        write_session(cli.store / f"s{turns}", GROWING[history](turns))
        sizes.append(report(cli, f"s{turns}").stat().st_size)
    assert sizes[2] - sizes[1] < 2.2 * (sizes[1] - sizes[0])
    assert (cli.folder / "r.html").read_text().count("w30x149") == 1


PIECES = st.sampled_from([*map(paragraph, range(4)), "😀" * 30 + "\n", "é. ", "\ud800", "},"])


@settings(max_examples=60)
@given(st.lists(st.lists(PIECES, max_size=10), max_size=6))
def test_every_text_reads_back(series):
    texts, written = Texts(), ["".join(pieces) for pieces in series]
    numbers = [texts.add(text, "series") for text in written]
    assert [text_of({"texts": texts.stored}, number) for number in numbers] == written


def test_two_runs_are_paired_from_where_they_part(cli):
    write_shop(cli)
    write_shop(cli, "other", answer="Escalated.")
    data = data_of(report(cli, "shop", "other"))
    (comparison,) = data["comparisons"]
    assert (data["view"], comparison["shared"]) == ("compare", 1)
    assert comparison["pairs"][:2] == [{"a": 1, "b": 1, "change": "changed", "edits": [0]}, {"a": 2, "b": 2}]
    ((field, pieces),) = comparison["edits"]
    sides = ["".join(text_of(data, number) for number in side) for side in zip(*pieces, strict=True)]
    assert (field, sides) == ("text", ["Refunded.", "Escalated."])
    assert data_of(report(cli, "shop", "shop"))["comparisons"][0]["pairs"] == []


@pytest.mark.slow
def test_a_search_is_found_by_its_id_manifest_session_or_rollout(cli, upstream):
    found = run_search(cli, upstream)
    id, rollouts = found["searchId"], [node["sessionId"] for node in found["nodes"]]
    for selector in (id, id[:-2], found["searchPath"], "run", rollouts[0]):
        data = data_of(path := report(cli, selector))
        (search,) = data["searches"]
        assert data["view"] == ("timeline" if selector in ("run", rollouts[0]) else "search")
        assert [data["runs"][place]["id"] for place in search["runs"].values()] == rollouts
        assert len(data["comparisons"]) == len(rollouts) and str(cli.folder) not in path.read_text()
    assert {row["step"] for row in data["runs"][-1]["rows"]} == {1, 2}
    assert "Bold" not in report(cli, id, "--redact", "Bold").read_text()
    assert "cannot be compared" in cli("report", id, "run", "-o", "r.html", status=2).stderr

    shutil.rmtree(found["nodes"][0]["sessionPath"])
    shutil.rmtree(cli.store / "run")
    write_shop(cli, "run")
    assert cli.json("report", "run", "-o", "r.html")["searches"] == []
    assert cli.json("report", id, "-o", "r.html")["sessions"] == rollouts[1:]
    write(cli.store / "searches" / f"{id}.json", "{")
    assert "Skipped a search" in cli("report", "run", "-o", "r.html").stderr
    assert "not the manifest" in cli("report", id, "-o", "r.html", status=2).stderr


def test_only_an_earlier_report_is_replaced_unasked(cli):
    session, notes = write_shop(cli), write(cli.folder / "notes.html", "mine")
    assert report(cli, "shop").read_bytes() == report(cli, "shop").read_bytes()
    assert "--force" in cli("report", "shop", "-o", notes, status=2).stderr and notes.read_text() == "mine"
    cli("report", "shop", "-o", notes, "--force")
    assert data_of(notes)["runs"][0]["id"] == "shop"
    assert "would change" in cli("report", "shop", "-o", session.path / "meta.json", "--force", status=2).stderr
    assert json.loads((session.path / "meta.json").read_text())["title"] == "gold plan"
    for bad in (["nope", "-o", "x.html"], ["shop"], ["shop", "-o", "-"], ["shop", "-o", notes / "x.html"]):
        cli("report", *bad, status=2)
    assert not (cli.folder / "x.html").exists()


def test_open_hands_the_file_to_the_browser_or_says_where_it_is(cli, monkeypatch):
    write_shop(cli)
    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    said = cli("report", "shop", "-o", "a b.html", "--open").stderr
    assert opened == [(cli.folder / "a b.html").as_uri()] and f"Open {opened[0]}" in said


def test_a_redacted_history_is_not_parsed_again_at_every_step(cli):
    source = write_session(cli.store / "a", agent_run(*(("read", {"n": n}, f"{n} {KEY}") for n in range(40))))
    *_, last = RedactedSession(source, Rules(), installed()).events()
    whole, newest = last.request.body, last.request.body.newest()
    assert len(whole.json()["messages"]) == 80 and len(newest.json()["messages"]) < 6
    assert newest.json()["messages"][-1] == whole.json()["messages"][-1] and KEY not in newest.text + whole.text
