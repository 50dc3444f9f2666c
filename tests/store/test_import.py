import json
import shutil
from pathlib import Path

import pytest

from support.agents import agent, meta, stored_bytes
from support.log_formats import SESSION, claude, claude_call, claude_result
from support.logs import snapshot, write
from support.recorders import KEY, cassette, completion, interaction, ts_call, ts_session
from support.sessions import user, write_session

pytestmark = pytest.mark.in_process

TOKEN = "plain0token0with0no0shape"


def test_a_cassette_is_redacted_anew_and_still_replays_exactly(cli):
    halves = [KEY[:15], KEY[15:]]
    stream = "".join(f"data: {json.dumps({'choices': [{'delta': {'content': half}}]})}\n\n" for half in halves)
    private = {"Set-Cookie": "id=cookie-0123456789", "openai-organization": "org-mine"}
    path = cassette(
        interaction({"model": "m", "messages": [user(f"Is {TOKEN} ours?")]}, completion("ACME-77")),
        interaction(response=stream, sent={"Authorization": f"Bearer {TOKEN}"}, received=private),
    )
    before = path.read_bytes()
    [imported] = cli.json("import", path, "--redact", r"ACME-\d+", "--tag", "old")["sessions"]
    assert [imported[key] for key in ("id", "source", "steps", "secrets", "replayable")] == ["tape", "vcr", 2, 5, True]
    stored = stored_bytes(cli.store).decode(errors="replace")
    assert not [secret for secret in (TOKEN, *halves, "ACME-77", "cookie-0", "org-mine") if secret in stored]
    assert [meta(cli, "tape")[key] for key in ("origin", "foreign", "command", "tags")] == ["import", True, [], ["old"]]
    assert cli.json("doctor", "tape")["ok"]
    program = f"print(ask('Is {TOKEN} ours?')); print(chat('Hi').read().decode(), end='')"
    assert cli("replay", "tape", "--", *agent(program)).stdout == f"ACME-77\n{stream}"
    assert path.read_bytes() == before


def test_a_log_is_imported_by_its_id_and_can_then_be_packed(cli, home):
    prompt = "x" * 80 + f" {TOKEN}"
    records = [claude("user", prompt, "u"), claude_call("a", "Bash", {"command": "rm -r a"}), claude_result("a", KEY)]
    path = write(home / ".claude/projects/p" / f"{SESSION}.jsonl", [*records, "broken"])
    result = cli("import", SESSION[:8], env={"DEPLOY_TOKEN": TOKEN})
    assert (result.stdout, "Skipped 1 record" in result.stderr) == (f"{SESSION}\n", True)
    stored = stored_bytes(cli.store)
    assert KEY.encode() not in stored and TOKEN[:10].encode() not in stored
    original, copy = (cli.json("inspect", source, "--show-rollback") for source in (path, SESSION))
    assert copy[2]["result"].startswith("[redacted:")
    assert [(row["step"], row["turn"], row.get("rollback")) for row in copy] == [
        (row["step"], row["turn"], row.get("rollback")) for row in original
    ]
    cli("pack", SESSION, "log.arw")
    assert "agentrewind unpack log.arw .rewind" in cli("import", "log.arw", status=2).stderr


def test_a_typescript_session_in_our_store_is_never_replaced(cli):
    draw = {"kind": "entropy", "source": "env", "key": "SHOP_SECRET", "value": TOKEN}
    theirs = ts_session(cli.store / "demo", draw, ts_call(response={"raw": completion()}))
    before = snapshot(theirs)
    assert cli("import", "demo", "--force").stdout == "demo-2\n"
    assert TOKEN.encode() not in stored_bytes(cli.store / "demo-2")
    assert "Choose another --id" in cli("import", theirs, "--id", "demo", "--force", status=2).stderr
    assert snapshot(theirs) == before
    assert "another recorder made it" in cli("verify", status=1).stderr


def test_a_session_is_replaced_only_with_force_and_only_by_a_whole_one(cli):
    cli("import", cassette(interaction()))
    before = stored_bytes(cli.store)
    assert "--force" in cli("import", "tape.yaml", status=2).stderr
    assert "no response status" in cli("import", cassette({"request": {}}), "--force", status=2).stderr
    assert stored_bytes(cli.store) == before
    cli("import", cassette(interaction(response=completion("New"))), "--force")
    assert cli.json("inspect", "tape")[0]["text"] == "New"


def test_a_folder_gives_a_valid_id_to_each_and_names_what_it_cannot_import(cli):
    for name in ("a/test x[1].yaml", "b/test x[1].yaml", "a/latest.yaml"):
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        cassette(interaction(), name=f"in/{name}")
    cassette(name="in/empty.yaml")
    assert "--session" in cli("import", "in", "--id", "one", status=2).stderr
    report = cli.json("import", "in", status=1)
    assert sorted(each["id"] for each in report["sessions"]) == ["latest-import", "test-x-1", "test-x-1-2"]
    assert not report["ok"] and not (cli.store / "empty").exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "nothing to import"),
        (["missing/file"], "does not exist"),
        (["pact.json"], "known format"),
        (["ours"], "session already"),
        (["tape.yaml", "--id", "../out"], "not a valid id"),
        (["tape.yaml", "--redact", "("], "not a regular expression"),
    ],
)
def test_bad_input_is_said_and_writes_nothing(cli, arguments, said):
    cassette(interaction())
    write(Path("pact.json"), {"interactions": [{"description": "a", "request": {"path": "/"}}]})
    write_session(cli.folder / "ours")
    assert said in cli("import", *arguments, status=2).stderr
    assert not cli.store.exists()


def test_the_public_samples_import_with_their_counts(cli, shared):
    cli("import", shutil.copytree(shared / "samples", "samples"))
    counts = {each["id"]: (each["counts"]["modelCalls"], each["counts"]["toolCalls"]) for each in cli.json("list")}
    traces = {"trace-1780000000000-0": (2, 1), "trace-1780000000000-0-2": (2, 1)}
    assert counts == {"parcel-demo": (2, 1), "parcel-run": (4, 2), **traces}
    assert cli.json("doctor")["ok"]
