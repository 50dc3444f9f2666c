import json
import shutil

from agentrewind.plugin import JsonCodec, as_count, classified, parse_sse
from agentrewind_cli.analysis import listing
from agentrewind_cli.analysis.cost import list_price
from agentrewind_cli.session.meta import Parent
from agentrewind_plugins.codecs.chat import ChatCodec
from support.sessions import chat, user, write_session


def test_newest_first_with_counts(arw, refund, terminal):
    parent = Parent(id="refund", uid=refund.meta.uid, step=2)
    write_session(
        arw.store / "child", origin="fork", parent=parent, created_at="2999-01-01T00:00:00.000Z", finish=False
    )
    child, recording = arw.json("list")
    assert (child["parent"], child["forkedAtStep"], child["finished"]) == ("refund", 2, False)
    assert child["usage"] == {"inputTokens": None, "outputTokens": None, "costUsd": None}
    assert recording["usage"] == {"inputTokens": 30, "outputTokens": 15, "costUsd": 0.000225}
    counts = {"totalEvents": 8, "modelCalls": 3, "toolCalls": 2, "entropyDraws": 1, "errors": 1, "notes": 1}
    assert counts.items() <= recording["counts"].items()
    lines = arw("ls", ".rewind").stdout.splitlines()
    assert "\tfork@2\t" in lines[1]
    assert lines[2].endswith(f"\trecord\t3\t2\t1\t1\tin=30 out=15\t{refund.path}")
    assert [each["id"] for each in arw.json("list", ".", "--tag", "ci")] == ["refund"]
    assert "unfinished" in terminal("list")


def test_a_damaged_session_is_named_and_hides_no_other(arw, refund):
    (write_session(arw.store / "broken").path / "events.jsonl").write_text("{\n")
    result = arw("list", "--json")
    assert [each["id"] for each in json.loads(result.stdout)] == ["refund"]
    assert "Skipped broken" in result.stderr


def test_the_cache_follows_the_sessions_and_may_be_damaged(arw, refund):
    first = arw.json("list")
    assert arw.json("list") == first
    refund.path.rename(arw.folder / "old")
    write_session(arw.store / "refund", [chat([user("Hi")], model="unheard-of")])
    assert arw.json("list")[0]["usage"] == {"inputTokens": 10, "outputTokens": 5, "costUsd": None, "unpricedCalls": 1}
    (arw.store / ".cache/list.json").write_text("{")
    assert arw.json("list")[0]["counts"]["modelCalls"] == 1


def test_the_cache_is_tied_to_all_code_that_reads_a_call():
    modules = {each.__module__ for each in (JsonCodec, parse_sse, as_count, ChatCodec, list_price, classified)}

    assert [name for name in modules if name.rpartition(".")[0] not in listing._COUNTING] == []


def test_no_store_is_an_empty_list(arw):
    assert arw.json("list") == []
    assert "agentrewind record" in arw("list").stderr
    assert not arw.store.exists()


def test_the_cache_sees_a_changed_tag_a_copy_and_a_moved_store(arw, refund):
    counts = arw.json("list")[0]["counts"]
    meta = refund.path / "meta.json"
    meta.write_text(meta.read_text().replace('"ci"', '"nightly"'))
    shutil.copytree(refund.path, arw.store / "copy")
    assert [(each["tags"], each["counts"]) for each in arw.json("list")] == [(["nightly"], counts)] * 2
    moved = arw.store.rename(arw.folder / "moved")
    assert [each["path"] for each in arw.json("list", moved)] == [str(moved / "refund"), str(moved / "copy")]


def test_many_new_sessions_are_read_by_workers(arw, monkeypatch):
    monkeypatch.setattr("agentrewind_cli.analysis.listing._SESSIONS_A_WORKER", 1)
    for size in range(1, 5):
        write_session(arw.store / f"s{size}", [chat([user("Hi")]) for _ in range(size)])
    assert {each["id"]: each["counts"]["modelCalls"] for each in arw.json("list")} == {f"s{n}": n for n in range(1, 5)}


def test_a_folder_of_logs_and_a_wrong_path(arw, claude):
    assert [each["id"] for each in arw.json("list", claude("s1", "Hi").parent)] == ["s1"]
    assert "does not exist" in arw("list", "no/such", status=2).stderr
