import asyncio
import functools
import inspect
import socket
import threading

import pytest

import agentrewind
from agentrewind import DriftError, GatewayError, SerializationError, record, replay, tool
from support.agents import events, stored_bytes

SECRET = "sk-proj-Zx81kQp0aLm3Vb7Tn5Rc2Yd9Wf4Hg6Js"


def test_a_side_effect_happens_once_over_a_record_and_any_number_of_replays(cli):
    sent = []

    @tool
    def refund(order, amount=1):
        sent.append(order)
        return {"receipt": len(sent)}

    with record("run"):
        assert refund(7, 5) == {"receipt": 1}
    for call in (lambda: refund(7, 5), lambda: refund(amount=5, order=7), lambda: refund(7, amount=5)):
        with replay("run"):
            assert call() == {"receipt": 1}

    assert sent == [7]
    assert events(cli)[0].args == {"order": 7, "amount": 5}


def test_another_tool_with_the_same_arguments_is_drift_even_if_swallowed(cli):
    deleted = []
    get_user, delete_user = tool(lambda id: "Ada", name="get_user"), tool(deleted.append, name="delete_user")
    with record("run"):
        get_user(1)
    with pytest.raises(DriftError, match=r"\[-get_user-\]\{\+delete_user\+\}"), replay("run"):  # noqa: SIM117
        with pytest.raises(DriftError):
            delete_user(1)

    assert deleted == []


def test_methods_ignored_parameters_and_other_callables(cli, twice):
    class Shop:
        @tool(ignore=["connection"])
        def stock(self, item, connection, **options):
            return id(self)

        @tool
        @staticmethod
        def tax(price):
            return price // 5

        async def __call__(self, *words):
            return len(words)

    def program():
        counted = asyncio.run(tool(Shop())("a", "b"))
        return Shop().stock("pen", object(), red=True), Shop.tax(10), tool(functools.partial(pow, 2))(3), counted

    recorded, replayed = twice(program)

    assert recorded == replayed
    assert [(event.name, event.args) for event in events(cli)] == [
        ("Shop", {"words": ["a", "b"]}),
        ("stock", {"item": "pen", "red": True}),
        ("tax", {"price": 10}),
        ("pow", {"exp": 3}),
    ]


def test_misuse_is_explained():
    with pytest.raises(TypeError, match="no parameter 'clinet'"):
        tool(lambda client: None, ignore=["clinet"])
    with pytest.raises(TypeError, match="give a name as name="):
        tool("refund")


def test_the_wrapper_looks_like_its_function():
    async def lines(path: "bytes", limit: int = 3):
        """Reads."""
        yield path

    wrapped = tool(lines)

    assert inspect.isasyncgenfunction(wrapped)
    assert (wrapped.__name__, wrapped.__doc__, wrapped.__annotations__["path"]) == ("lines", "Reads.", bytes)
    assert inspect.signature(wrapped) == inspect.signature(lines)


def test_async_tools_race_with_the_same_winner_and_time_out_again(twice):
    ran = []

    @tool
    async def fetch(name, seconds):
        ran.append(name)
        await asyncio.sleep(seconds)
        return name

    async def program():
        tasks = [asyncio.create_task(fetch(*each)) for each in (("slow", 0.2), ("fast", 0))]
        order = [await task for task in asyncio.as_completed(tasks)]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(fetch("stuck", 60), 0.3)
        return order

    assert twice(lambda: asyncio.run(program())) == (["fast", "slow"], ["fast", "slow"])
    assert ran == ["slow", "fast", "stuck"]


@pytest.fixture
def counting():
    ran = []

    @tool
    def count(limit, fail=False):
        ran.append(limit)
        yield from range(limit)
        if fail:
            raise KeyError("end")
        return "done"

    count.ran = ran
    return count


def test_a_generator_replays_its_items_its_result_and_its_error(twice, counting):
    def program():
        whole, broken = counting(2), counting(1, fail=True)
        items = [next(whole), next(broken), next(whole)]
        with pytest.raises(KeyError, match="end"):
            next(broken)
        with pytest.raises(StopIteration) as stop:
            next(whole)
        return items, stop.value.value

    assert twice(program) == (([0, 0, 1], "done"),) * 2
    assert counting.ran == [2, 1]


def test_a_generator_that_is_left_half_read_replays_as_far(twice, counting):
    kept = []

    def program():
        kept.append(counting(9))
        return next(kept[-1]), next(counting(5))

    assert twice(program) == ((0, 0), (0, 0))
    assert counting.ran == [9, 5]


def test_leaving_a_generator_sooner_than_recorded_is_drift(cli, counting):
    with record("run"):
        list(counting(3))
    with pytest.raises(DriftError, match="after 1 of 3"), replay("run"):
        next(counting(3))


def test_an_async_generator_streams_as_it_goes_and_replays(twice):
    log = []

    @tool
    async def tokens(text):
        for word in text.split():
            log.append(f"made {word}")
            yield word

    async def program():
        async for word in tokens("a b"):
            log.append(f"got {word}")
        async for word in tokens("c d"):
            return word

    assert twice(lambda: asyncio.run(program())) == ("c", "c")
    assert log == ["made a", "got a", "made b", "got b", "made c", "got a", "got b"]


@pytest.mark.parametrize("shape", [str, str.encode, lambda text: {"delta": text}])
def test_a_secret_spread_over_a_stream_is_redacted(cli, twice, shape):
    items = [shape(part) for part in ("key: " + SECRET[:9], SECRET[9:20], SECRET[20:] + ".")]

    @tool
    def parts():
        yield from items

    assert twice(lambda: list(parts())) == (items, items)
    assert SECRET[9:20].encode() not in stored_bytes(cli.store)


def test_a_committed_session_replays_without_its_vault_or_its_secret(cli, monkeypatch):
    fetch = tool(lambda key: [f"used {key}", b"\xff\0" + key.encode()], name="fetch")
    monkeypatch.setenv("SHOP_API_KEY", SECRET)
    with record("run"):
        fetch(agentrewind.env("SHOP_API_KEY"))
    (cli.store / "run" / "vault.enc").unlink()
    monkeypatch.delenv("SHOP_API_KEY")
    with replay("run"):
        key = agentrewind.env("SHOP_API_KEY")
        assert fetch(key) == [f"used {key}", b"\xff\0" + key.encode()]

    assert SECRET.encode() not in stored_bytes(cli.store)


def test_a_value_that_cannot_be_recorded_is_named_by_its_path(cli, twice):
    ran = []

    @tool
    def connect(options):
        ran.append(1)
        return {"pools": [{"a lock": threading.Lock()}]}

    def program():
        with pytest.raises(SerializationError, match=r"arguments of the tool connect: \$\.options\[1\].*ignore"):
            connect([0, object()])
        with pytest.raises(SerializationError) as raised:
            connect(None)
        return str(raised.value)

    recorded, replayed = twice(program)

    assert "$.pools[0]['a lock'] is of the type _thread.lock" in recorded
    assert (replayed, ran) == (recorded, [1])


def test_outside_a_run_everything_is_transparent(cli, monkeypatch):
    @tool
    def echo():
        return (yield (yield))

    @tool
    async def echo_async():
        try:
            yield (yield)
        except KeyError:
            yield "caught"

    async def drive(items):
        return [await anext(items), await items.asend(1), await items.athrow(KeyError())]

    anything, items = object(), echo()
    monkeypatch.setenv("REGION", "eu")
    with agentrewind.site("a"), agentrewind.lane("b"):
        assert tool(lambda value: value)(anything) is anything
        assert (next(items), items.send(anything)) == (None, anything)
        assert asyncio.run(drive(echo_async())) == [None, 1, "caught"]
        assert (agentrewind.env("REGION"), agentrewind.env("UNSET", "x")) == ("eu", "x")
        assert agentrewind.uuid() != agentrewind.uuid()
        assert (agentrewind.mode(), agentrewind.headers()) == (None, {})
        agentrewind.checkpoint("state", anything)
        agentrewind.note("note", anything)

    assert not cli.store.exists()


@pytest.mark.parametrize("url", ["http://127.0.0.1:{port}/token", "nonsense"])
def test_with_its_gateway_gone_a_tool_fails_rather_than_runs(monkeypatch, counting, url):
    async def send():
        counting.ran.append("async")

    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AGENTREWIND_URL", url.format(port=not_listening.getsockname()[1]))
        for call in (
            lambda: tool(counting.ran.append)("sync"),
            lambda: asyncio.run(tool(send)()),
            lambda: next(counting(1)),
            agentrewind.uuid,
        ):
            with pytest.raises(GatewayError, match="AGENTREWIND_URL"):
                call()

    assert counting.ran == []
