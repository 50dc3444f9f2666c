import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from agentrewind_cli.session.events import Entropy
from support.agents import agent, events, meta, record, replay_report, stored_bytes
from support.installs import PYENV, python_with, slow_but

pytestmark = pytest.mark.slow

DICE = """
import datetime, random, uuid
from dataclasses import dataclass, field
from time import time as seconds

@dataclass
class Ticket:
    id: uuid.UUID = field(default_factory=uuid.uuid4)

def now():
    return datetime.datetime.now().isoformat()

def prompt():
    cards = list(range(50))
    random.shuffle(cards)
    return str([
        uuid.uuid4(), Ticket().id, now(), seconds(), time.time_ns(), datetime.date.today(),
        datetime.datetime.now(datetime.timezone.utc), datetime.datetime.utcnow(), datetime.datetime.today(),
        time.strftime("%c"), time.gmtime(), time.ctime(), cards,
        random.random(), random.choice(range(10**9)), random.gauss(0, 1), random.Random().random(),
        {"ann", "bob", "cy", "di", "ed", "flo", "gus", "hal"},
    ])

for turn in range(2):
    text = prompt()
    print(text, ask(text))
"""


def other_pythons():
    found = [pytest.param(path, id=path.parents[1].name) for path in sorted(PYENV.glob("versions/[23].*/bin/python"))]
    return found or [pytest.param(None, marks=pytest.mark.skip("pyenv has no other Python"))]


def draws(cli, id="run"):
    return [event for event in events(cli, id) if isinstance(event, Entropy)]


def edit(*pairs):
    text = Path("agent.py").read_text()
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    Path("agent.py").write_text(text)


def test_an_unmodified_program_replays_and_each_recording_is_new(cli, upstream):
    first = record(cli, DICE)
    assert cli("replay", "run", env={"PYTHONHASHSEED": "77", "TZ": "Asia/Tokyo"}).stdout == first.stdout
    assert record(cli, DICE, id="again").stdout[:45] != first.stdout[:45]
    assert [row["kind"] for row in cli.json("inspect", "run")] == ["entropy", "model_call"] * 2
    assert [row["step"] for row in cli.json("inspect", "run", "--kind", "model_call")] == [0, 1]
    assert cli.json("doctor", "run")["ok"]


@pytest.mark.parametrize("python", list(other_pythons()))
def test_interpreters_without_agentrewind(cli, upstream, python):
    version = tuple(int(part) for part in python.parents[1].name.split(".")[:2])
    if version < (3, 9):
        result = cli("record", "--", python, "-c", "import uuid; print(uuid.uuid4().version)")
        assert (result.stdout, "rror" in result.stderr) == ("4\n", False)
        return
    agent(DICE)
    first = cli("record", "--id", "run", "--", python, "agent.py")
    assert cli("replay", "run").stdout == first.stdout


@pytest.mark.parametrize(
    "pairs",
    [
        [("import datetime", "# Moved.\n\n\nimport datetime"), ("    cards = list", "\n\n    cards = list")],
        [
            ("    cards = list", "    print(now(), time.time(), uuid.uuid4(), file=sys.stderr)\n    cards = list"),
            ("for turn", "print(datetime.datetime.now(), random.random(), file=sys.stderr)\nfor turn"),
        ],
        [("cards", "deck"), ("text", "words")],
        [("def prompt", "def build"), ("= prompt()", "= build()"), ("now()", "now( )")],
    ],
    ids=["lines moved", "timestamps logged", "variables renamed", "function renamed"],
)
def test_edits_do_not_disturb_the_draws(cli, upstream, pairs):
    first = record(cli, DICE)
    edit(*pairs)
    os.rename("agent.py", "edited.py")
    assert cli("replay", "run", "--", sys.executable, "edited.py", "--verbose").stdout == first.stdout


@pytest.mark.parametrize("edit", [str, lambda text: text.replace("return", "x =") + "    return x\n"])
def test_a_renamed_module_keeps_its_draws(cli, upstream, edit):
    source = "import time, uuid\ndef text():\n    return f'Ticket {uuid.uuid4()} at {time.time()}'\n"
    Path("before.py").write_text(source)
    record(cli, "import before\nask(before.text())")
    Path("before.py").unlink()
    Path("after.py").write_text(edit(source))
    agent("import after\nask(after.text())")
    assert replay_report(cli).report["served"] == 1


def test_no_entropy(cli, upstream):
    record(cli, DICE, "--no-entropy")
    assert not draws(cli) and "entropy" not in meta(cli)
    cli("verify", "run", "--update")
    assert len(upstream.requests) == 4 and not draws(cli)
    Path("agentrewind.toml").write_text("[record]\nentropy = false\n")
    assert record(cli, "print(os.getenv('PYTHONPATH'), os.getenv('NODE_OPTIONS'))", id="b").stdout == "None None\n"


def test_secrets_temporary_names_and_stopwatches_stay_live(cli, upstream):
    source = """
        import random, secrets, tempfile
        values = secrets.token_hex(), secrets.choice(range(10**12)), random.SystemRandom().random(), os.urandom(9)
        for value in (*values, tempfile.mktemp(), time.monotonic()):
            print(value)
        ask("hello")
    """
    first, second = record(cli, source).stdout.splitlines(), cli("replay", "run").stdout.splitlines()
    assert len(first) == 6 and not set(first) & set(second)
    assert not draws(cli)


def test_the_program_behaves_as_it_does_alone(cli, unmeasured):
    command = agent("""
        import copy, datetime, inspect, logging, pickle, random, uuid, weakref
        from concurrent.futures import ThreadPoolExecutor
        from unittest import mock

        class Stamp(datetime.datetime):
            pass

        class Holder:
            clock, pick = time.time, random.choice

        now = datetime.datetime.now()
        print(type(now) is datetime.datetime, pickle.loads(pickle.dumps(now)) == now, type(Stamp.now()), now.tzinfo)
        print(type(datetime.date.today()), type(Holder().clock()), Holder().pick([4]), uuid.uuid4().version)
        for function in (time.time, uuid.uuid4, random.choice, random.seed, datetime.datetime.now):
            print(pickle.loads(pickle.dumps(function)).__name__, copy.deepcopy(function).__name__)
        print(datetime.datetime.now == now.now, datetime.datetime.now.__self__, now.today().tzinfo)
        print(inspect.signature(random.sample), time.strftime("%Y", time.gmtime(0)), time.gmtime(None) > time.gmtime(0))
        print(len(logging.Formatter("%(asctime)s").format(logging.makeLogRecord({}))), type(random.__loader__))
        for function in (time.time, uuid.uuid4, random.random, random.choice, datetime.date.today):
            print([check(function) for check in (inspect.isfunction, inspect.ismethod, inspect.isbuiltin)])
            print(function.__qualname__, function.__doc__)
        print(type(uuid.uuid4), inspect.signature(uuid.uuid1), uuid.uuid1(node=5).node, inspect.getsource(uuid.uuid4))
        with mock.patch("time.time", return_value=1e9):
            print(datetime.date.today(), datetime.datetime.today())
        print(sys.path, random.choices(population=[1], k=2), random.Random(5).random())

        state = random.getstate()
        drawn = random.random()
        random.setstate(state)
        print(drawn == random.random())
        random.seed(7)
        print(random.random(), random.sample(range(99), 5), random.gauss(0, 1), random.gauss(0, 1))
        try:
            random.choice([])
        except IndexError as error:
            print(error)

        def work(number):
            held = Holder()
            watch = weakref.ref(held)
            time.time()
            del held
            return watch(), sorted(locals())

        print(ThreadPoolExecutor().submit(work, 1).result())
        os.closerange(3, 100)
        with open("mine", "w+") as mine:
            time.time()
            print(os.path.getsize("mine"))
    """)
    alone = subprocess.run(command, capture_output=True, text=True, check=True)
    assert cli("record", "--id", "run", "--", *command).stdout == alone.stdout
    assert cli("replay", "run").stdout == alone.stdout


def test_a_library_that_borrows_the_generator_does_not_end_the_capture(cli, upstream, tmp_path):
    library = tmp_path / "site-packages"
    library.mkdir()
    (library / "borrower.py").write_text(
        "import random\nstate = random.getstate()\nrandom.seed(1)\nrandom.random()\nrandom.setstate(state)\n"
    )
    cli.env["PYTHONPATH"] = library
    record(cli, "import borrower, random; ask(str(random.random()))")
    cli("replay", "run")


def test_an_existing_sitecustomize_still_runs(cli, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("import datetime, uuid\ndatetime.datetime.now()\nMINE = 1\n")
    cli.env["PYTHONPATH"] = tmp_path / "site"
    source = "import datetime, sitecustomize, uuid; print(sitecustomize.MINE, datetime.datetime.now(), uuid.uuid4())"
    first = record(cli, source)
    assert first.stdout.startswith("1 ") and cli("replay", "run").stdout == first.stdout


def test_a_process_that_draws_nothing_imports_only_the_shims(cli, unmeasured):
    command = [sys.executable, "-c", "import sys; print(*sys.modules)"]
    alone = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    added = set(cli("record", "--", *command).stdout.split()) - set(alone)
    if "random" in alone:  # A .pth file has imported it, so it is patched at once.
        added -= {"gc", *(f"_agentrewind_entropy.{name}patches" for name in ("", "clock_", "random_"))}
    shims = (
        "entropy",
        "guard",
        "imports",
        "variables",
        "files",
        "files.changes",
        "files.state_folders",
        "files.writes",
    )
    assert added - {"sitecustomize"} == {f"_agentrewind_{name}" for name in shims}


CONCURRENT = """
import asyncio, multiprocessing, queue, random, subprocess, threading, uuid
from concurrent.futures import ThreadPoolExecutor

def pause(number):
    return (3 - number if os.getenv("REVERSED") else number) * 0.04

def work(number):
    time.sleep(pause(number))
    return ask(f"{number} {uuid.uuid4()} {random.randrange(10**9)} {time.time()}")

class Worker(threading.Thread):
    def __init__(self, number):
        super().__init__()
        self.number = number

    def run(self):
        work(self.number)

def queue_of(numbers):
    jobs = queue.Queue()
    for number in numbers:
        jobs.put(number)
    return jobs

def consume(jobs):
    work(jobs.get())

async def task(job):
    await asyncio.sleep(pause(job["number"]))
    ask(f"{job} {uuid.uuid4()}")

async def tasks():
    await asyncio.gather(*(task({"number": number}) for number in range(4)))

if __name__ == "__main__" and sys.argv[1:]:
    work(int(sys.argv[1]))
elif __name__ == "__main__":
"""
WAYS = {
    "pool": "list(ThreadPoolExecutor(4).map(work, range(4)))",
    "threads": "[Worker(number).start() for number in range(4)]",
    "tasks": "asyncio.run(tasks())",
    "queue": "[threading.Thread(target=consume, args=[jobs]).start() for jobs in [queue_of(range(4))] * 4]",
    "fork": "uuid.uuid4(), multiprocessing.get_context('fork').Pool(3).map(work, [0, 1, 1, 1, 2, 3], 1)",
    "spawn": "multiprocessing.get_context('spawn').Pool(2).map(work, range(4), 1)",
    "processes": "[p.wait() for p in [subprocess.Popen([sys.executable, __file__, n]) for n in '0113']]",
}


@pytest.mark.parametrize("way", slow_but(WAYS, "pool", "tasks", "fork"))
def test_concurrent_work_gets_its_own_values_in_any_order(cli, upstream, way):
    record(cli, f"{CONCURRENT}    {WAYS[way]}")
    prompts = [body["messages"][0]["content"] for body in upstream.bodies]
    assert len(set(prompts)) == len(prompts) >= 4
    assert replay_report(cli, env={"REVERSED": "1"}).report["served"] == len(prompts)


def test_a_clock_that_runs_out_goes_on_and_a_new_reading_follows_it(cli, upstream):
    source = """
        for _ in range(int(os.getenv("READINGS", "1"))):
            print(time.time())
            time.sleep(0.01)
        ask("hello")
    """
    record(cli, source)
    lines = (cli.store / "run" / "events.jsonl").read_text().splitlines()
    lines[0] = json.dumps(json.loads(lines[0]) | {"value": [1e12]})
    (cli.store / "run" / "events.jsonl").write_text("\n".join(lines) + "\n")
    edit(('ask("hello")', 'ask("hello"); print(time.time())'))
    first, second, third, new = map(float, cli("replay", "run", env={"READINGS": 3}).stdout.split())
    assert first == 1e9 < second < third < new < 1e9 + 150


def test_time_does_not_go_backwards_in_a_fork(cli, upstream):
    source = """
        times = [time.time()]
        if ask("plan") == "wait":
            time.sleep(1.5)
            times.append(time.time())
        times += [time.time() for _ in range(2)]
        print(times == sorted(times), len(times))
    """
    record(cli, source)
    assert cli("fork", "run", "--step", 0, "--reply", "wait", "--id", "late").stdout.startswith("True 4\n")
    assert cli("replay", "late").stdout == "True 4\n"


def test_a_forks_recorded_and_new_readings_at_one_place_keep_their_order(cli, upstream):
    source = """
        waits = ask("plan") == "wait"
        for pause in (0, 2, 0):
            print(time.time())
            time.sleep(0 if waits else pause)
            if waits and pause == 0:
                time.sleep(0.1)
                print(time.time_ns())
    """
    record(cli, source)
    forked = cli("fork", "run", "--step", 0, "--reply", "wait", "--id", "late").stdout
    assert forked.startswith(cli("replay", "late").stdout)


def test_draws_survive_the_death_of_the_recorder(cli, upstream, tmp_path):
    cli.env["TMPDIR"] = tmp_path
    source = """
        import uuid
        print(ask(str(uuid.uuid4())))
        if os.getenv("KILL"):
            os.kill(os.getppid(), 9)
    """
    record(cli, source, env={"KILL": "1"}, status=-9)
    [left] = tmp_path.glob("agentrewind-draws-*")
    shutil.rmtree(left)
    assert cli("replay", "run").stdout == "answer 1\n"
    assert not list(tmp_path.glob("agentrewind-draws-*"))


def test_many_draws_are_few_events(cli, upstream):
    first = record(cli, "import random\nprint(ask(str(sum(random.random() for _ in range(20_000)))))")
    assert [len(draw.value) for draw in draws(cli)] == [20_000]
    assert cli("replay", "run").stdout == first.stdout


def test_an_endless_loop_of_draws_is_cut_off_with_a_warning(cli, upstream):
    source = "import random\nfor _ in range(300_000): random.random()\nask(str(random.random()))"
    assert "Too many draws" in record(cli, source).stderr
    assert [len(draw.value) for draw in draws(cli)] == [200_000, 1]
    cli("replay", "run")


def test_a_fork_keeps_the_draws_that_it_was_served(cli, upstream):
    source = "import uuid\nprint(ask(str(uuid.uuid4())))\nprint(ask(os.getenv('NEW', 'old') + str(time.time())))"
    record(cli, source)
    fork = replay_report(cli, "--drift", "passthrough", env={"NEW": "new"})
    child = Path(fork.report["child"]).name
    assert [draw.provenance for draw in draws(cli, child)] == ["recorded", "recorded"]
    assert cli("replay", child, env={"NEW": "new"}).stdout == fork.stdout


def test_source_text_is_not_stored_and_redacted_values_come_back(cli, upstream):
    source = "import uuid\nprint(ask(str(uuid.uuid4()))) # the-password"
    first = record(cli, source, "--redact", "[0-9a-f]{8}-[0-9a-f-]{27}")
    prompt = upstream.bodies[0]["messages"][0]["content"]
    assert prompt.encode() not in stored_bytes(cli.store) and b"the-password" not in stored_bytes(cli.store)
    assert cli("replay", "run").stdout == first.stdout
    (cli.store / "run" / "vault.enc").unlink()
    assert cli("replay", "run").stdout == first.stdout


def test_a_program_outlives_its_run_and_a_run_needs_no_temporary_folder(cli, upstream):
    source = textwrap.dedent("""
        import shutil, uuid
        uuid.uuid4()
        shutil.rmtree(os.getenv("AGENTREWIND_ENTROPY", "none"), ignore_errors=True)
        print(uuid.uuid4().version, time.time() > 1e9)
    """)
    assert record(cli, source).stdout == "4 True\n"
    result = record(cli, source, id="b", env={"TMPDIR": "/no/such/folder"})
    assert result.stdout == "4 True\n" and "stay live" in result.stderr


def test_draws_inside_a_wrapped_tool_are_not_left_for_others(cli, upstream):
    Path("roll.py").write_text("import random; print(random.random())")
    source = """
        import subprocess, uuid, agentrewind

        def new_id():
            return str(uuid.uuid4())

        def new_ids():
            return new_id(), subprocess.check_output([sys.executable, "roll.py"], text=True)

        agentrewind.tool(new_ids)()
        subprocess.run(["agentrewind", "exec", "--", sys.executable, "roll.py"])
        print(ask(str(new_ids())))
    """
    first = record(cli, source)
    assert [len(draw.value) for draw in draws(cli)] == [1, 1]
    assert cli("replay", "run").stdout == first.stdout


def test_pydantic_defaults(cli, upstream):
    source = """
        import datetime, uuid, pydantic

        class Order(pydantic.BaseModel):
            id: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)
            at: datetime.datetime = pydantic.Field(default_factory=datetime.datetime.now)
            seconds: float = pydantic.Field(default_factory=time.time)

        print(ask(Order().model_dump_json() + Order.model_validate({}).model_dump_json()))
    """
    assert record(cli, source).stdout == cli("replay", "run").stdout


def test_what_cloudpickle_sends_loads_without_the_capture(cli):
    python = python_with("cloudpickle")
    agent("""
        import cloudpickle, datetime, random, subprocess, uuid
        sent = cloudpickle.dumps([random.seed, random.random, time.time, uuid.uuid4, datetime.datetime.now])
        load = "import pickle, sys; print(*(type(each()).__name__ for each in pickle.load(sys.stdin.buffer)))"
        subprocess.run([sys.executable, "-I", "-c", load], input=sent, check=True)
    """)
    assert cli("record", "--", python, "agent.py").stdout == "NoneType float float UUID datetime\n"


def test_libraries_that_patch_the_clock_themselves(cli):
    python = python_with("time-machine", "freezegun")
    agent("""
        import datetime, freezegun
        with freezegun.freeze_time("2001-02-03"):
            print(datetime.date.today(), time.time())
        import time_machine
        with time_machine.travel(1e9, tick=False):
            print(datetime.datetime.now().year, time.time())
        print(datetime.datetime.now(), time.time())
    """)
    first = cli("record", "--id", "run", "--", python, "agent.py").stdout
    assert first.startswith("2001-02-03 981158400.0\n2001 1000000000.0\n")
    assert cli("replay", "run").stdout == first
