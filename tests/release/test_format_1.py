"""format-1/ was written by the first release. Every later one must open it whole, so it is never written again."""

import json
import shutil
from pathlib import Path

import pytest

from support.agents import stored_bytes

KEPT = Path(__file__).with_name("format-1")
SESSIONS = ["refund", "escalated", "promoted", "imported"]


@pytest.fixture(autouse=True)
def project(cli):
    shutil.copytree(KEPT, cli.folder, dirs_exist_ok=True)
    (cli.folder / "store").rename(cli.store)


def holds(found, expected):
    """Later releases may add keys."""
    if isinstance(expected, dict):
        return isinstance(found, dict) and all(key in found and holds(found[key], expected[key]) for key in expected)
    if isinstance(expected, list):
        return isinstance(found, list) and len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected


def expected(name):
    return json.loads((KEPT / "expected" / f"{name}.json").read_text("utf-8"))


def test_every_session_and_the_bundle_read_as_they_did(cli):
    for name in SESSIONS:
        assert holds(cli.json("inspect", name), expected(name)), name
    assert holds(cli.json("inspect", "refund.rewind"), expected("refund"))
    assert cli.json("doctor")["ok"]


def test_they_replay_with_no_key_and_stay_as_they_are(cli):
    before = stored_bytes(cli.store / "refund")

    found = cli.json("verify", "--trust", "--stdout", "refund", "escalated", "promoted", "refund.rewind")

    assert [each["ok"] for each in found["sessions"]] == [True] * 4
    assert stored_bytes(cli.store / "refund") == before


def test_the_vault_opens(cli):
    shutil.copy("refund.vault", cli.store / "refund" / "vault.enc")

    replayed = cli("replay", "refund", env={"AGENTREWIND_VAULT_KEY": "format one"})

    assert replayed.stdout.endswith(" password=invented-for-format-1\n")


def test_the_search_manifest_reads_and_its_winner_promotes(cli):
    assert holds(cli.json("search report"), expected("search"))

    cli("search", "promote", "--id", "again")

    (case,) = cli.json("verify", "again", status=1)["sessions"]
    assert case["adopt"] == [{"step": 4, "what": "system prompt", "old": "Refund.", "new": "Escalate."}]
    program = cli.folder / "agent.py"
    program.write_text(program.read_text().replace("Refund.", "Escalate."))
    assert cli.json("verify", "again")["ok"]
