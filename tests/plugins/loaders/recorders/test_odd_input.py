"""Every value of each public sample, in turn, is replaced by one of the wrong type."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryFile

import pytest

from agentrewind_cli.analysis.redacted import RedactedSession
from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.errors import RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.store.importing import import_session
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.views.export import Export, write
from support.logs import sessions
from support.recorders import cassette, interaction

pytestmark = pytest.mark.in_process

ODD = (None, "\ud800", [1e20])
SAMPLES = ("aimock/parcel-run.json", "artrace/parcel-demo.artrace.json", "agentrewind-ts/parcel-demo/events.jsonl", "")


def variants(value, odd):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for changed in (odd, *variants(value[key], odd)):
                yield value | {key: changed} if isinstance(value, dict) else [*value[:key], changed, *value[key + 1 :]]


def use(path, destination):
    [session] = sessions(path)
    import_session(session, destination, Rules(), installed(), tags=[], force=True)
    assert len(list(StoredSession(destination).events())) == len(list(session.events()))
    for format in ("jsonl", "markdown", "artrace", "atif", "aimock"):
        with TemporaryFile() as draft:
            write(Export(RedactedSession(session, Rules(), installed()), installed(), True), format, draft)


@pytest.mark.slow
@pytest.mark.parametrize("odd", ODD, ids=ascii)
@pytest.mark.parametrize("sample", SAMPLES)
def test_no_value_breaks_a_loader_an_import_or_an_export(cli, shared, sample, odd):
    samples = Path(shutil.copytree(shared / "samples", "samples", copy_function=shutil.copyfile))
    path = samples / sample if sample else cassette()
    text = path.read_text() if sample else json.dumps({"interactions": [interaction()] * 2})
    records = [json.loads(text)] if "aimock" in sample else list(map(json.loads, text.splitlines()))
    used = 0
    for changed in variants(records, odd):
        path.write_text("\n".join(map(json.dumps, changed)))
        try:
            use(path.parent if "-ts" in sample else path, Path("out"))
            used += 1
        except RewindError as error:
            assert "loader cannot read" not in str(error) and "Cannot write" not in str(error)
    assert used > 30
