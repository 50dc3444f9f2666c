"""A wrapped method's object counts if it is a value."""

import dataclasses
import threading

import pydantic
import pytest

import agentrewind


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


def test_what_the_method_does_to_its_object_does_not_count_but_what_the_program_does_does(cli):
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
