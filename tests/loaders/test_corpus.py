"""The public logs of ten formats, against counts that were made without this code."""

import json
import shutil

import pytest

from support.logs import Log, snapshot


@pytest.fixture
def corpus(shared, tmp_path):
    return shutil.copytree(shared / "logs", tmp_path / "logs")


def test_every_log_gives_its_expected_counts_and_stays_as_it_was(corpus):
    expected, before = json.loads((corpus / "expected.json").read_text()), snapshot(corpus)
    assert len(expected) >= 63
    assert {name: Log(corpus / name, subagents=False).counts for name in expected} == expected
    assert snapshot(corpus) == before
