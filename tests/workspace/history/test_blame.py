import pytest

import agentrewind
from support.file_runs import repository
from support.tracked_runs import TrackedRun


@pytest.fixture
def run(arw):
    repository(arw.folder, r"mkdir src; printf 'one\ntwo\nthree' > src/a; echo same > same; echo x > gone")
    run = TrackedRun(arw.folder).step(r"printf '\nfour\r\n' >> src/a").step("sed -i s/two/2/ src/a; rm gone")
    run.step(r"mv src/a src/b; sed -i '1i zero' src/b; printf '\0' > binary; : > empty").step("chmod +x src/b").end()


def test_each_line_has_the_step_that_wrote_it_even_after_a_move(arw, run):
    (arw.folder / "src" / "b").write_text("An edit since.")
    lines = [(1, 2, "zero"), (2, None, "one"), (3, 1, "2"), (4, None, "three"), (5, 0, "four")]

    for file, folder in ("src/b", "."), ("b", "src"), ("src/b", "src"), (arw.folder / "src" / "b", "."):
        report = arw.json("blame", "run", file, cwd=folder)
        assert [(each["line"], each["step"], each["text"]) for each in report["lines"]] == lines
    assert arw("blame", "run", "src/b").stdout.startswith("step 2  1  zero\n-       2  one\n")
    assert [line.step for line in agentrewind.blame("run", "same").lines] == [None]
    assert arw.json("blame", "run", "empty")["lines"] == []


def test_what_has_no_lines_is_refused(arw, run):
    reasons = {"gone": "Step 1 of run deleted gone", "binary": "binary", "src": "folder", "../x": "has no file"}

    for file, reason in reasons.items():
        assert reason in arw("blame", "run", file, status=2).stderr


def test_steps_without_a_snapshot_between_them_are_named(arw):
    TrackedRun(arw.folder).step().step().step("echo 1 > a", since=0).end()

    assert "no snapshot between steps 0 and 2" in arw("blame", "run", "a").stderr
    assert "no snapshot between steps 0 and 2" in arw("changes", "run", "--to", 1).stderr
    assert arw("changes", "run").stderr == ""
    found = arw.json("bisect", "run", "--check", "test ! -e a", status=1)
    assert (found["verdict"], found["since"], found["step"]) == ("unsure", 0, 2)
