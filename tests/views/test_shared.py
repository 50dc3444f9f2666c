"""What several views share must read the same in each of them."""

import subprocess
import sys
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.engine.align import aligned_ranges
from agentrewind_cli.engine.differences import word_edits
from agentrewind_cli.session.events import EVENT_TYPES, KIND_NAMES, FileChange, ToolCall
from agentrewind_cli.views.quantities import duration
from agentrewind_cli.views.tui.step_pages import step_page
from support.agents import agent, record
from support.reports import data_of, text_of
from support.sessions import write_session


def test_every_kind_of_event_has_a_name():
    assert KIND_NAMES.keys() == EVENT_TYPES.keys()


def test_the_report_and_the_tui_mark_only_the_changed_lines_of_an_edit(cli):
    call = ToolCall(
        name="edit", changes=[FileChange(path="a.py", action="edit", edits=[("a\nb\nc", "a\nx\nc", False)])]
    )
    write_session(cli.store / "run", [call])
    cli("report", "run", "--out", "run.html")
    data = data_of(cli.folder / "run.html")
    [(_, number, _)] = data["runs"][0]["rows"][0]["parts"]
    assert text_of(data, number) == "@@\n a\n-b\n+x\n c"
    assert text_of(data, number) in "".join(text for text, _ in step_page(Row(call), []))


def test_long_durations_are_in_hours():
    assert list(map(duration, (850, 1500, 600_000, 7_200_000))) == ["850ms", "1.5s", "10min", "2.0h"]


@given(st.lists(st.integers(0, 3)), st.lists(st.integers(0, 3)))
def test_aligned_ranges_cover_both_sequences_and_take_turns(a, b):
    pairs = [(a[left], b[right]) for left, right in aligned_ranges(a, b)]
    assert [item for left, _ in pairs for item in left] == a
    assert [item for _, right in pairs for item in right] == b
    equal = [left == right for left, right in pairs]
    assert all(one != other for one, other in pairwise(equal))


def test_changes_far_apart_in_a_long_text_stay_apart():
    old = "".join(f"Rule {number} holds.\n" for number in range(10_000))
    new = old.replace("Rule 1 holds", "Rule 1 fails").replace("Rule 9998 holds", "Rule 9998 fails")
    assert [edit for edit in word_edits(old, new) if edit[0] != edit[1]] == [("holds", "fails")] * 2


def test_a_drift_has_colours_only_where_the_terminal_wants_them(cli, upstream, terminal):
    source = 'ask([{"role": "user", "content": "Be %s."}])'
    record(cli, source % "kind")
    replay = ["replay", "latest", "--drift", "passthrough", "--", *agent(source % "curt", "changed.py")]
    assert "Be \x1b[31m[-kind-]\x1b[0m\x1b[32m{+curt+}\x1b[0m." in terminal(*replay, raw=True)
    for env in ({"NO_COLOR": "1"}, {"TERM": "dumb"}):
        assert "Be [-kind-]{+curt+}." in terminal(*replay, raw=True, env=env)


def test_a_drift_report_needs_neither_click_nor_rich():
    code = (
        "import sys; from agentrewind_cli.views import drift; "
        "print(drift.suggested('inspect', 'run'), {'click', 'rich'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "agentrewind inspect run set()\n"
