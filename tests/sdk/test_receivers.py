"""A wrapped method's object counts if it is a value."""

import asyncio
import collections
import contextlib
import dataclasses
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pydantic
import pytest

import agentrewind
from support.agents import stored_bytes


@dataclasses.dataclass
class Account:
    name: str
    lock: object = dataclasses.field(default_factory=threading.Lock)
    withdrawals: int = 0

    @agentrewind.tool
    def withdraw(self):
        self.withdrawals += 1
        return f"{self.name} {self.withdrawals}"

    @agentrewind.tool(ignore=["self"])
    def bank(self):
        return "one for all"


class Card(pydantic.BaseModel):
    name: str

    @agentrewind.tool
    def withdraw(self):
        return self.name


class Service:
    def __init__(self, name):
        self.name = name

    @agentrewind.tool
    def withdraw(self):
        return self.name


@pytest.mark.parametrize("kind", [Account, Card])
def test_another_object_is_another_call(cli, kind):
    with agentrewind.record("run"):
        recorded = [kind(name=name).withdraw() for name in "ab"]

    with agentrewind.replay("run"):
        assert [kind(name=name).withdraw() for name in "ba"] == recorded[::-1]
    with pytest.raises(agentrewind.DriftError, match=r"self\.name"), agentrewind.replay("run"):
        kind(name="c").withdraw()


def test_the_method_and_the_program_may_both_change_the_object(cli):
    def program(renamed):
        account = Account("a")
        results = [account.withdraw(), account.withdraw()]
        account.name = renamed
        return [*results, account.withdraw()]

    with agentrewind.record("run"):
        program("b")

    with agentrewind.replay("run"):
        assert program("b") == ["a 1", "a 2", "b 3"]
    with pytest.raises(agentrewind.DriftError), agentrewind.replay("run"):
        program("c")


def test_an_object_that_is_no_value_or_is_ignored_does_not_count(cli):
    with agentrewind.record("run"):
        Service("a").withdraw(), Account("a").bank()

    with agentrewind.replay("run"):
        assert (Service("b").withdraw(), Account("b").bank()) == ("a", "one for all")


@dataclasses.dataclass
class Chat:
    history: list = dataclasses.field(default_factory=list)
    state: object = None

    @agentrewind.tool
    def reply(self):
        self.history.append("answer")
        return len(self.history)

    @agentrewind.tool
    async def reply_later(self, delay=0):
        self.history.append(f"after {delay}")
        await asyncio.sleep(delay)
        return delay

    @agentrewind.tool
    def words(self):
        try:
            for word in "abc":
                self.history.append(word)
                yield word
        finally:
            self.history.append("end")

    @agentrewind.tool(ignore=["action"])
    def do(self, action, argument=None):
        return action(self) if argument is None else action(self, argument)


@dataclasses.dataclass(slots=True)
class SlottedChat:
    history: list = dataclasses.field(default_factory=list)
    reply = Chat.reply


class ModelChat(pydantic.BaseModel):
    history: list = []

    @agentrewind.tool
    def reply(self):
        self.history = [*self.history, "answer"]


class ListChat(list):
    history = property(lambda self: self)
    reply = Chat.reply


def replays_exactly(program):
    with agentrewind.record("run"):
        recorded = program()
    with agentrewind.replay("run"):
        assert program() == recorded
    return recorded


def drifts(program):
    with pytest.raises(agentrewind.DriftError, match=r"self|already used"), agentrewind.replay("run"):
        program()


@pytest.mark.parametrize("base", [Chat, ModelChat, ListChat, str, dataclasses.make_dataclass("Fieldless", [])])
def test_the_class_counts(cli, base):
    staging, production = (type(name, (base,), {"where": Chat.do}) for name in ("Staging", "Production"))

    replays_exactly(lambda: staging().where(lambda self: "staging"))
    drifts(lambda: production().where(lambda self: "production"))


@pytest.mark.parametrize("kind", [Chat, SlottedChat, ModelChat, ListChat])
def test_the_program_and_the_method_append_to_one_list(cli, kind):
    def program(questions="ab"):
        chat = kind()
        for question in questions:
            chat.history.append(question)
            chat.reply()
        return list(chat.history)

    assert replays_exactly(program) == ["a", "answer", "b", "answer"]
    drifts(lambda: program("ac"))


def in_a_thread(function):
    with ThreadPoolExecutor() as pool:
        return pool.submit(function).result()


@pytest.mark.parametrize("clears", [False, True])
@pytest.mark.parametrize(
    "reply", [Chat.reply, lambda chat: asyncio.run(chat.reply_later()), lambda chat: in_a_thread(chat.reply)]
)
def test_undoing_what_the_method_did_counts(cli, reply, clears):
    def program(clears):
        reply(chat := Chat())
        if clears:
            chat.history.clear()
        return reply(chat), chat

    replays_exactly(lambda: program(clears))
    drifts(lambda: program(not clears))


def test_a_path_is_a_value(cli):
    for name in "ab":
        (cli.folder / name).write_text(name)

    replays_exactly(agentrewind.tool((cli.folder / "a").read_text))
    drifts(agentrewind.tool((cli.folder / "b").read_text))


def test_a_new_object_does_not_pass_for_one_that_a_method_changed(cli):
    replays_exactly(lambda: [chat.reply() for chat in [Chat()] * 2])
    drifts(lambda: [chat.reply() for chat in (Chat(), Chat())])


@pytest.mark.parametrize(
    "action",
    [
        lambda chat: chat.history.pop(0),
        lambda chat: chat.history.reverse(),
        lambda chat: chat.history[0].update(n=5),
        lambda chat: chat.state["ordered"].move_to_end(1),
        lambda chat: chat.state["set"].symmetric_difference_update({1, (2, 3)}),
        lambda chat: chat.state["recent"].append(3),
        lambda chat: chat.state["pair"][0].append(b"\xff"),
        lambda chat: chat.state["account"].withdraw(),
        lambda chat: chat.state.update(moved=chat.history.pop()),
        lambda chat: chat.reply(),
        lambda chat: [chat.history.append("half"), 1 / 0],
    ],
)
def test_a_replay_repeats_the_change_in_place(cli, action):
    def program():
        history = [first := {"n": 1}, last := {"n": 2}]
        state = {"ordered": collections.OrderedDict.fromkeys([1, 2]), "set": {1}, "pair": ([], 1)}
        chat = Chat(history, state | {"recent": collections.deque([1, 2], 2), "account": Account("a", lock=None)})
        with contextlib.suppress(ZeroDivisionError):
            chat.do(action)
        first["seen"] = last["seen"] = True
        return chat.reply(), chat.state["account"].withdraw(), history, chat

    replays_exactly(program)


def test_an_argument_or_a_result_that_the_method_kept_is_still_the_programs_own(cli):
    def keep(chat, question):
        chat.history += [question, answer := {}]
        return answer

    def program():
        answer = (chat := Chat()).do(keep, question := {})
        question["asked"] = answer["read"] = True
        return chat.reply(), chat.history

    assert replays_exactly(program) == (3, [{"asked": True}, {"read": True}, "answer"])


def test_a_generator_changes_its_object_item_by_item(cli):
    def program(mark="seen"):
        chat = Chat()
        with contextlib.closing(chat.words()) as words:
            for _ in range(2):
                next(words)
                chat.history.append(mark)
                chat.reply()
        return chat.history

    assert replays_exactly(program) == ["a", "seen", "answer", "b", "seen", "answer", "end"]
    drifts(lambda: program("other"))


def cancel(chat):
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(chat.reply_later(9), 0.3))


@pytest.mark.parametrize(
    "change",
    [
        lambda chat: chat.do(lambda chat: setattr(chat, "state", threading.Lock())),
        lambda chat: chat.do(lambda chat: chat.history.append(threading.Lock())),
        lambda chat: agentrewind.tool(lambda: chat.reply(), name="outer")(),
        cancel,
    ],
)
def test_a_change_that_cannot_be_repeated_does_not_count(cli, change):
    def program(question="a"):
        (chat := Chat()).reply()
        change(chat)
        chat.history.append(question)
        return chat.reply(), chat.reply()

    replays_exactly(program)
    drifts(lambda: program("b"))


def test_threads_and_tasks_may_share_an_object_in_any_order(cli):
    async def tasks(chat, pauses):
        async def ask(number, pause):
            await asyncio.sleep(pause)
            await chat.reply_later(number / 100)

        await asyncio.gather(*map(ask, range(3), pauses))

    def program(pauses, state="a"):
        chat, account = Chat(state=state), Account("a", lock=None)
        asyncio.run(tasks(chat, pauses))
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda pause: (time.sleep(pause / 10), account.withdraw()), pauses * 8))
        chat.history.append("more")
        return chat.reply(), chat, account

    with agentrewind.record("run"):
        recorded = program([0, 0.1, 0.2])
    with agentrewind.replay("run"):
        assert program([0.2, 0.1, 0]) == recorded
    drifts(lambda: program([0, 0, 0], state="b"))


def test_a_secret_that_a_method_keeps_is_redacted(cli):
    secret = "sk-proj-Zx81kQp0aLm3Vb7Tn5Rc2Yd9Wf4Hg6Js"

    def program():
        (chat := Chat()).do(lambda chat: setattr(chat, "state", secret))
        return chat.reply(), chat.state

    replays_exactly(program)
    assert secret.encode() not in stored_bytes(cli.store)
