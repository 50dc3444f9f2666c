"""Automatic draws in the process that holds a block, or runs pytest."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.agents import agent, events
from support.installs import ROOT, python_with

BLOCK = """
import agentrewind
block = agentrewind.record("run", force=True) if sys.argv[1] == "record" else agentrewind.replay("run")
"""
EARLY = """
import dataclasses, datetime, functools, random
from random import choice
from time import time as seconds
from uuid import uuid4

@dataclasses.dataclass
class Ticket:
    opened: datetime.datetime = dataclasses.field(default_factory=datetime.datetime.now)

class Timer:
    def __init__(self):
        self.clock, self.now = time.time, functools.partial(datetime.datetime.now, datetime.UTC)

def prompt(clock=time.time, timer=Timer()):
    drawn = clock(), timer.clock(), timer.now(), Ticket().opened, seconds(), uuid4(), choice(range(10**18))
    return str([*drawn, random.gauss(0, 1), random.random(), datetime.date.today(), time.strftime("%c %z")])
"""


@pytest.fixture
def run(cli, upstream):
    def run(*arguments, python=sys.executable, status=0, **variables):
        environ = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "PYTHONHASH"))}
        result = subprocess.run([python, *arguments], env=environ | cli.env | variables, capture_output=True, text=True)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr * bool(status)

    return run


def test_a_block_captures_through_functions_that_were_imported_before_it_and_only_while_it_is_open(run):
    agent(EARLY + BLOCK + "with block:\n    print(ask(text := prompt()), text)\nprint(prompt())")
    inside, after = run("agent.py", "record", TZ="Asia/Tokyo").splitlines()
    replayed, later = run("agent.py", "replay", "-v", TZ="UTC").splitlines()
    assert replayed == inside and "+0900" in inside
    assert later != after and "+0000" in later


def test_a_block_or_a_fork_gets_the_draws_of_the_block_that_recorded_them(run, upstream):
    agent("""
        import agentrewind, uuid

        def ticket():
            return ask(f"{uuid.uuid4()} {time.time()}")

        with agentrewind.record("run"):
            first = ticket()
            second = ticket()
            third = ask(str(uuid.uuid4()))
        with agentrewind.replay("run"):
            print(first == ticket())
            print(second == ticket())
            print(third == ask(str(uuid.uuid4())))

        with agentrewind.record(
            "one"
        ):
            ticket()
        agentrewind.fork("one", ticket, step=0, id="forked")
    """)
    assert run("agent.py") == "True\nTrue\nTrue\n"
    assert len(upstream.requests) == 5 and upstream.bodies[4] == upstream.bodies[3]


@pytest.mark.slow
def test_a_generator_that_was_seeded_before_the_block_gives_its_own_values(run):
    drawn = "random.sample(range(10**6), 3), random.gauss(0, 1), random.gauss(0, 1), random.getrandbits(100)"
    agent(f"import random\nrandom.seed(5)\nprint({drawn})")
    alone = run("agent.py")
    agent(f"import random\nrandom.seed(int(sys.argv[2])){BLOCK}with block:\n    print({drawn})\n    ask('hello')")
    assert run("agent.py", "record", "5") == alone == run("agent.py", "replay", "6")


@pytest.mark.slow
def test_an_older_generator_is_captured_unless_the_block_seeds_it(run):
    inside = """with block:
        print(older.random(), older.sample(range(10**6), 3), older.getrandbits(100), random.Random().random())
        older.seed(int(sys.argv[2]))
        print(older.random(), random.Random(int(sys.argv[2])).random())
        ask("hello")
    """
    agent(f"import random\nolder = random.Random(){BLOCK}{inside}")
    recorded, replayed = run("agent.py", "record", "1").splitlines(), run("agent.py", "replay", "2").splitlines()
    assert replayed == [recorded[0], "0.9560342718892494 0.9560342718892494"]


@pytest.mark.slow
def test_a_block_and_the_command_line_replay_each_others_draws(cli, run):
    source = f"{EARLY}{BLOCK}import contextlib\nwith contextlib.nullcontext() if sys.argv[1] == 'plain' else block:\n"
    command = agent(source + "    print(ask(prompt()))")
    cli("record", "--id", "run", "--", *command, "plain")
    assert run("agent.py", "replay") == "answer 1\n"
    run("agent.py", "record")
    assert cli("replay", "run", "--", *command, "plain").stdout == "answer 2\n"


@pytest.mark.slow
def test_a_block_without_entropy_changes_no_function(cli, run):
    agent("""
        import agentrewind
        with agentrewind.record("run", entropy=False):
            print(ask(str(time.time())), type(time.time))
    """)
    assert "builtin_function" in run("agent.py")
    assert [event.kind for event in events(cli)] == ["model_call"]


@pytest.mark.slow
def test_set_order_is_named_as_the_cause_of_a_drift(run):
    agent(f"{BLOCK}with block:\n    ask(' '.join(set('abcdefghijklmn')) + os.getenv('MORE', ''))")
    run("agent.py", "record", PYTHONHASHSEED="7")
    run("agent.py", "replay", PYTHONHASHSEED="7")
    assert "PYTHONHASHSEED=7" in run("agent.py", "replay", status=1)
    assert "PYTHONHASHSEED" not in run("agent.py", "replay", status=1, PYTHONHASHSEED="7", MORE=" more")


@pytest.mark.slow
def test_pytest_captures_a_models_defaults_beside_libraries_that_freeze_the_clock(run):
    python = python_with(
        "pytest", "pydantic", "freezegun", "time-machine", "pytest-randomly", "faker", "--editable", ROOT
    )
    Path("conftest.py").write_text("import freezegun, models")
    Path("models.py").write_text(
        "import datetime, pydantic\nfrom time import time\nclass Order(pydantic.BaseModel):\n"
        "    at: datetime.datetime = pydantic.Field(default_factory=datetime.datetime.now)\n"
    )
    tests = """
        import datetime, faker, freezegun, models, pytest, random, time_machine

        @pytest.mark.rewind
        def test_order():
            with time_machine.travel(1e9, tick=False):
                assert models.time() == models.Order().at.timestamp() == 1e9
            with freezegun.freeze_time("2001-02-03"):
                assert models.time() == 981158400
            ask(f"{models.Order()} {models.time()} {faker.Faker().name()} {random.random()}")
    """
    agent(tests, "test_order.py")
    run("-m", "pytest", "--rewind-record", python=python)
    assert "1 passed" in run("-m", "pytest", python=python)
    agent(tests + "        assert False", "test_order.py")
    assert "the clock of its recording" in run("-m", "pytest", python=python, status=1)

    inside = """with block:
        ask(str(now()))
        with freezegun.freeze_time("2001-02-03"):
            print(now(), time.time())
        ask(str(time.time()))
    """
    agent(f"import freezegun\nfrom time import time as now{BLOCK}{inside}")
    assert run("agent.py", "record", python=python) == "981158400.0 981158400.0\n"
    run("agent.py", "replay", python=python)
