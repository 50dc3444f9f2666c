import csv
import io

from agentrewind_cli.session.events import ToolCall
from support.sessions import write_session


def test_a_csv_reader_gets_every_cell_and_no_formula(cli):
    plain, formulas = ['"open', '"a" or "b"', 'say "a', "-1.5"], ["=1+1", "+a", "-2+3", "@sum(a)", '=a("b")']
    calls = [ToolCall(name="bash", command=text) for text in [*plain, *formulas, '"' + "a" * 200_000]]
    write_session(cli.store / "run", calls)

    *rows, longest = csv.DictReader(io.StringIO(cli("inspect").stdout), delimiter="\t", strict=True)

    assert [row["input"] for row in rows] == plain + [f"'{text}" for text in formulas]
    assert longest["input"].endswith("a...")
