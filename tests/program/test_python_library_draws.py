"""The draws that installed packages make for themselves, and the one clock of a replay."""

import json
import textwrap
import time
from pathlib import Path

import pytest

from agentrewind_cli.session.draw_batches import automatic_draws
from support.agents import agent, events, record, replay_report, stored_bytes
from support.installs import python_with

NOTES = """
    import datetime, random, time, uuid
    STARTED = time.time()

    def stamp():
        return datetime.datetime.now()

    def note(text):
        return f"{text} {uuid.uuid4()} {stamp()} {random.sample(range(99), 5)} {time.time()} {STARTED}"

    def ranked(items):
        return [item for _, item in sorted((str(uuid.uuid4()), item) for item in items)]
"""
YEAR = 365 * 86400


@pytest.fixture
def library(cli, tmp_path):
    cli.env["PYTHONPATH"] = packages = tmp_path / "site-packages"

    def install(name, source):
        (packages / name).parent.mkdir(parents=True, exist_ok=True)
        (packages / name).write_text(textwrap.dedent(source))
        return packages / name

    return install


def move_back(cli, seconds):
    """Makes the recording that much older."""
    file = cli.store / "run" / "events.jsonl"
    lines = [json.loads(line) for line in file.read_text().splitlines()]
    for line in lines:
        if line.get("source") == "clock":
            line["value"] = [value - seconds * 1000 for value in line["value"]]
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))


def test_a_librarys_draws_replay_in_few_events_and_without_the_vault(cli, upstream, library):
    library("notes.py", NOTES)
    first = record(cli, "import notes\nfor _ in 'ab': print(ask(notes.note(notes.ranked('abcdefghijkl'))))")

    assert [event.kind for event in events(cli)] == (["entropy"] * 3 + ["model_call"]) * 2
    assert stored_bytes(cli.store / "run").count(b"notes:stamp") == 1
    assert cli.json("doctor", "run")["ok"]
    (cli.store / "run" / "vault.enc").unlink()
    assert cli("replay", "run").stdout == first.stdout


@pytest.mark.slow
def test_a_fork_keeps_a_librarys_draws_for_its_own_replay(cli, upstream, library):
    library("notes.py", NOTES)
    record(
        cli, "import notes\nfor word in ('a', os.getenv('NEW', 'b'), 'c'): print(notes.note(0), ask(notes.note(word)))"
    )
    fork = replay_report(cli, "--drift", "passthrough", env={"NEW": "new"})
    assert upstream.bodies[-1] == upstream.bodies[2]
    assert cli("replay", Path(fork.report["child"]).name, env={"NEW": "new"}).stdout == fork.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "upgrade",
    [
        lambda text: (
            "# New.\n\n" + text.replace("return f", "made = f").replace("\ndef ranked", "    return made\ndef ranked")
        ),
        lambda text: text.replace("stamp", "_utc_stamp"),
        lambda text: text.replace("{stamp()}", "{when()}") + "\ndef when():\n    return stamp()\n",
    ],
    ids=["line changed", "helper renamed", "helper added"],
)
@pytest.mark.parametrize("module", ["core", "_internal"])
def test_an_upgrade_keeps_a_librarys_draws(cli, upstream, library, upgrade, module):
    library("notes/__init__.py", "from .core import *")
    old = library("notes/core.py", NOTES)
    record(cli, "import notes\nask(notes.note('a'))\nask(notes.note('b'))")
    old.unlink()
    library("notes/__init__.py", f"from .{module} import *")
    library(f"notes/{module}.py", upgrade(textwrap.dedent(NOTES)))
    assert replay_report(cli).report["served"] == 2


@pytest.mark.slow
def test_a_new_use_of_a_library_or_of_logging_takes_no_other_values(cli, upstream, library):
    library("notes.py", NOTES)
    loop = "for _ in 'ab': logging.info(ask(notes.note(time.time())))"
    record(cli, f"import logging, notes\n{loop}")
    agent(f"import logging, notes\nlogging.basicConfig(level='INFO')\nprint(notes.note('new'))\n{loop}")
    assert replay_report(cli).report["served"] == 2


@pytest.mark.slow
def test_tasks_and_threads_that_a_library_starts_get_their_own_values(cli, upstream, library):
    library(
        "runner.py",
        """
        import asyncio, concurrent.futures, os, time, uuid
        def pause(number): return (3 - number if os.getenv("REVERSED") else number) * 0.05
        async def task(number):
            await asyncio.sleep(pause(number))
            return str(uuid.uuid4())
        def work(number):
            time.sleep(pause(number))
            return str(uuid.uuid4())
        async def tasks(): return await asyncio.gather(*map(task, range(4)))
        def run(): return asyncio.run(tasks()), list(concurrent.futures.ThreadPoolExecutor(4).map(work, range(4)))
        """,
    )
    record(cli, "import runner\nask(str(runner.run()))")
    assert replay_report(cli, env={"REVERSED": "1"}).report["served"] == 1


@pytest.mark.slow
def test_transports_are_not_recorded_and_have_todays_date_only_where_a_call_can_go_live(cli, upstream, library):
    source = "import time, uuid\ndef sign(): return f'{time.time()} {uuid.uuid4()}'"
    for name in ("urllib3.py", "vendor/_base_client.py", "vendor/request_signer.py"):
        library(name, source)
    program = """
        import urllib3, vendor._base_client, vendor.request_signer
        print(time.time(), urllib3.sign(), vendor._base_client.sign(), vendor.request_signer.sign())
        ask("hello")
    """
    nonces = record(cli, program).stdout.split()[2::2]
    assert [draw.key.split()[1].partition(":")[0] for draw in automatic_draws(events(cli))] == ["__main__"]
    move_back(cli, YEAR)

    own, *replayed = cli("replay", "run").stdout.split()
    assert all(0 <= float(each) - float(own) < 100 for each in replayed[::2])
    assert set(nonces).isdisjoint(replayed)
    own, *forked = cli("fork", "run", "--step", 0).stdout.split()[:7]
    assert all(float(each) - float(own) >= YEAR for each in forked[::2])


@pytest.mark.slow
def test_a_reading_that_was_never_recorded_is_in_the_recorded_past(cli, upstream, library):
    library("late.py", "import datetime\ndef now(): return datetime.datetime.now().timestamp()")
    record(cli, "ask('hello')")
    meta = cli.store / "run" / "meta.json"
    meta.write_text(json.dumps(json.loads(meta.read_text()) | {"createdAt": "2001-09-09T01:46:40Z"}))
    agent("import late\nprint(late.now(), time.time())\nask('hello')")
    first, second = map(float, cli("replay", "run").stdout.split())
    assert 1e9 <= first <= second < 1e9 + 100


@pytest.mark.slow
@pytest.mark.parametrize("turns", ["9 3", "1 9"])
def test_a_loop_that_polls_the_clock_keeps_to_its_own_wait(cli, upstream, library, turns):
    library(
        "waiter.py",
        """
        import time
        def wait(turns):
            start = time.time()
            return [time.time() - start for _ in range(turns)]
        """,
    )
    program = """
        import waiter
        for turns in os.getenv("TURNS", "3 3").split():
            print(*waiter.wait(int(turns)))
            ask("hello")
    """
    record(cli, program)
    file = cli.store / "run" / "events.jsonl"
    lines = [json.loads(line) for line in file.read_text().splitlines()]
    lines[0]["value"] = [value - 3_600_000 for value in lines[0]["value"]]  # The first call took an hour.
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))

    waited = list(map(float, cli("replay", "run", env={"TURNS": turns}).stdout.split()))
    assert len(waited) == sum(map(int, turns.split())) and all(0 <= each < 100 for each in waited)


@pytest.mark.slow
def test_a_librarys_busy_clock_is_cut_off_quietly(cli, upstream, library):
    library("busy.py", "import time\ndef spin(): return [time.time() for _ in range(5000)]")
    result = record(
        cli, "import busy\nreadings = busy.spin()\nprint(readings[0], readings == sorted(readings))\nask('x')"
    )
    assert "Too many" not in result.stderr
    assert [len(draw.value) for draw in automatic_draws(events(cli))] == [1000]
    assert cli("replay", "run").stdout == result.stdout


@pytest.mark.slow
def test_real_libraries(cli, upstream):
    python = python_with("numpy", "pyjwt", "uuid-utils", "fastuuid")
    agent("""
        import fastuuid, jwt, numpy, uuid_utils.compat
        token = jwt.encode({"exp": time.time() + 60}, "k" * 32)
        jwt.decode(token, "k" * 32, algorithms=["HS256"])
        ids = fastuuid.uuid4(), uuid_utils.uuid7(), uuid_utils.compat.uuid4()
        print(*(type(each).__module__.partition(".")[0] for each in ids[1:]))
        print(numpy.random.default_rng(1).integers(1000))
        ask(str([ids, numpy.random.rand(), numpy.random.default_rng().random()]))
    """)
    first = cli("record", "--id", "run", "--", python, "agent.py")
    assert first.stdout == "uuid_utils uuid\n473\n"
    move_back(cli, time.time() / 2)
    assert replay_report(cli).report["served"] == 1
