"""The public logs of ten formats, against counts that were made without this code."""

import json
import shutil

import pytest

from agentrewind_cli.commands import export_cmd, inspect_cmd
from support.logs import Log, sessions, snapshot


@pytest.fixture
def corpus(shared, tmp_path):
    return shutil.copytree(shared / "logs", tmp_path / "logs")


def test_every_log_gives_its_expected_counts_and_stays_as_it_was(corpus):
    expected, before = json.loads((corpus / "expected.json").read_text()), snapshot(corpus)
    assert len(expected) >= 63
    assert {name: Log(corpus / name, subagents=False).counts for name in expected} == expected
    assert snapshot(corpus) == before


def test_every_log_can_be_inspected(corpus, capsys):
    for name in json.loads((corpus / "expected.json").read_text()):
        for session in sessions(corpus / name):
            arguments = [str(corpus / name), "--session", session.id, "--show-rollback", "--json"]
            assert inspect_cmd.command.main(arguments, standalone_mode=False) == 0
            output = capsys.readouterr()
            assert json.loads(output.out) or "holds no message" in output.err, name
            assert "unknown type" not in output.err, name


def test_subagents_add_to_their_parent(corpus):
    expected = json.loads((corpus / "expected.json").read_text())
    for family in ("ef958aa1", "29ccd257", "f7cc36c0", "terminus-2"):
        names = [name for name in expected if family in name]
        parent = min(names, key=len) if family != "f7cc36c0" else next(name for name in names if "session-" in name)
        counts = Log(corpus / parent).counts
        for key in ("tool_calls", "shell_calls", "output_tokens"):
            assert counts[key] == sum(expected[name][key] for name in names), (parent, key)


def test_every_log_keeps_its_counts_through_an_atif_export(corpus, tmp_path):
    out = tmp_path / "out.json"
    for name in json.loads((corpus / "expected.json").read_text()):
        log = Log(corpus / name)
        if len(log.sessions) == 1 and log.events:
            export_cmd.command.main(
                [str(corpus / name), "--format=atif", f"--out={out}", "--force"], standalone_mode=False
            )
            assert Log(out).counts == log.counts | {"format": "atif"}, name
