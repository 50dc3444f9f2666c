"""Short cuts that only large sessions and stores take."""

import pytest

from agentrewind_cli.errors import DamagedSession
from agentrewind_cli.session.events import Note
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.writer import SessionWriter


@pytest.fixture
def session(tmp_path, monkeypatch):
    monkeypatch.setattr("agentrewind_cli.store.reader._HELD_SIZE", 0)
    writer = SessionWriter(tmp_path / "large", Meta())
    for began, text in ((4, "last"), (0, "replaced"), (2, "second"), (0, "first")):
        writer.append(Note(step=0, began=began, ended=began + 1, text=text))
    writer.finish()
    return StoredSession(writer.path)


def test_a_streamed_session_has_each_events_last_line_in_order_of_beginning(session):
    assert [event.text for event in session.stream()] == ["first", "second", "last"]


def test_damage_is_found_before_the_first_event_is_given(session):
    with (session.path / "events.jsonl").open("a") as file:
        file.write("{\n")
    with pytest.raises(DamagedSession):
        session.stream()
