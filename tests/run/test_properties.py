"""Seeded properties, each through a real gateway on loopback."""

import contextlib
import io
import itertools
import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from agentrewind_cli.program.child import Program
from agentrewind_cli.run.launch import ActiveRun
from agentrewind_cli.run.planning import RecordOptions, ReplayOptions, plan_record, plan_replay
from agentrewind_cli.store import bundle
from agentrewind_cli.store.folder import Store
from agentrewind_cli.store.reader import StoredSession
from support.agents import stored_bytes
from support.client import send
from support.upstream import Answer, stream

pytestmark = pytest.mark.slow

seeded = settings(
    max_examples=int(os.environ.get("AGENTREWIND_TEST_EXAMPLES", 60)),
    phases=[Phase.explicit, Phase.generate],  # Shrinking through sockets takes minutes.
    report_multiple_bugs=False,
)
ENDPOINTS = ["/openai/chat/completions", "/openai/responses", "/anthropic/v1/messages", "/openai/embeddings"]
AWKWARD = ["[redacted:1]", "[redacted:", "\ud800", '\\"', "\r\n", "\0", "\u2028", "data: ", "x" * 300, "password="]
texts = st.lists(st.text(max_size=8) | st.sampled_from(AWKWARD), max_size=3).map("".join)
# Only the vault can place a secret that stands in a field's name.
names = texts.map(lambda text: text.replace("password=", "word="))
numbers = st.integers(-(10**25), 10**25) | st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(
    st.none() | st.booleans() | numbers | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=10,
)
requests = st.builds(lambda rest, said: {**rest, "messages": said}, st.dictionaries(names, values), st.lists(values))
spellings = st.fixed_dictionaries(
    {"ensure_ascii": st.booleans(), "indent": st.sampled_from([None, 1]), "sort_keys": st.booleans()}
)


def encoded(value, spelling=None):
    return json.dumps(value, **spelling or {}).encode("utf-8", "backslashreplace")


def cut(data, positions):
    edges = [0, *sorted({position % (len(data) + 1) for position in positions}), len(data)]
    return [data[start:end] for start, end in itertools.pairwise(edges)]


class Bench:
    def __init__(self, cli, upstream):
        self.upstream, self.store = upstream, Store(cli.store)
        self.path = cli.store / "run"

    def record(self, calls, **variables):
        shutil.rmtree(self.path, ignore_errors=True)
        program = Program(environ=os.environ | self.upstream.env | variables)
        return self._run(plan_record(self.store, program, RecordOptions(id="run"), print), calls)[0]

    def replay(self, calls, path=None, **variables):
        session = StoredSession(path or self.path)
        program = Program(environ=os.environ | variables)
        return self._run(plan_replay(session, self.store, program, ReplayOptions(), print), calls)

    def _run(self, plan, calls):
        run = ActiveRun(plan)
        run.start()
        try:
            answers = []
            for endpoint, body in calls:
                with contextlib.closing(send(run.url + endpoint, body)) as response:
                    answers.append((response.status, response.read()))
        finally:
            outcome = run.stop(0)
        assert not outcome.failure
        return answers, outcome.drifts


@pytest.fixture
def bench(cli, upstream):
    return Bench(cli, upstream)


@seeded
@given(st.sampled_from(ENDPOINTS), st.lists(requests | values, min_size=1, max_size=3), spellings, spellings)
def test_any_json_replays_exactly_however_it_is_spelled(bench, endpoint, bodies, spelling, respelling):
    bench.upstream.answer = lambda request: Answer(request.body.data)
    calls = [(endpoint, encoded(body, spelling)) for body in bodies]

    assert bench.record(calls) == [(200, body) for _, body in calls]
    assert bench.replay([(endpoint, encoded(body, respelling)) for body in bodies]) == (bench.record(calls), [])


frames = st.lists(st.binary(max_size=20) | values.map(lambda value: b"data: %b\n\n" % encoded(value)), min_size=1)


@seeded
@given(st.sampled_from(ENDPOINTS), frames.map(b"".join), st.lists(st.integers(0)))
def test_any_chunking_of_any_stream_replays_exactly(bench, endpoint, data, positions):
    bench.upstream.answer = lambda request: stream(cut(data, positions))
    calls = [(endpoint, b'{"model": "m", "stream": true, "messages": []}')]

    assert bench.record(calls) == [(200, data)]
    assert bench.replay(calls) == ([(200, data)], [])


def changed(value, route, new):
    """The value with whatever `route` leads to replaced."""
    if not route or not value or not isinstance(value, dict | list):
        return new
    copy, key = value.copy(), (list(value) if isinstance(value, dict) else range(len(value)))[route[0] % len(value)]
    copy[key] = changed(value[key], route[1:], new)
    return copy


@seeded
@given(st.sampled_from(ENDPOINTS), requests, st.lists(st.integers(0, 9), min_size=1, max_size=4), values)
def test_any_change_is_drift(bench, endpoint, body, route, new):
    other = changed(body, route, new)
    assume(encoded(other, {"sort_keys": True}) != encoded(body, {"sort_keys": True}))
    bench.upstream.answer = lambda request: {}
    bench.record([(endpoint, encoded(body))])

    answers, drifts = bench.replay([(endpoint, encoded(other))])

    assert answers[0][0] == 400 and len(drifts) == 1


secret_tails = st.randoms(use_true_random=True).map(lambda dice: "".join(dice.choices("QRSTVWXZ", k=30)) + "42")
secrets = st.builds(str.__add__, st.sampled_from(["sk-", "ghp_", "AIza", "hf_", "pw/+é", 'pw"\\']), secret_tails)


@seeded
@given(secrets, texts, texts, requests, spellings, st.lists(st.integers(0)), st.lists(st.integers(0)))
def test_no_planted_secret_reaches_the_disk(bench, secret, before, after, body, spelling, splits, positions):
    text = f"{before} {secret} {after}"
    deltas = [{"choices": [{"index": 0, "delta": {"content": part}}]} for part in cut(text, splits)]
    data = b"".join(b"data: %b\n\n" % encoded(delta, spelling | {"indent": None}) for delta in deltas)
    bench.upstream.answer = lambda request: stream(cut(data, positions))
    body["messages"] += [{"role": "tool", "content": text}, {"arguments": json.dumps({"nested": text})}, {text: 1}]
    calls = [(ENDPOINTS[0], encoded(body, spelling))]

    variables = {"SERVICE_PASSWORD": secret if secret.startswith("pw") else ""}

    bench.record(calls, **variables)

    assert bench.replay(calls) == ([(200, data)], [])
    (bench.path / "vault.enc").unlink()
    capitals = "".join(filter("QRSTVWXZ".__contains__, stored_bytes(bench.path).decode(errors="ignore")))
    assert not any(secret[start : start + 12] in capitals for start in range(-32, -14))
    assert bench.replay(calls, **variables)[1] == []


@seeded
@given(st.lists(st.binary() | requests.map(encoded), max_size=3), st.integers(1, 3000))
def test_pack_and_unpack_round_trip(bench, bodies, repeats):
    bench.upstream.answer = lambda request: Answer(request.body.data[:50] * repeats)
    calls = [(ENDPOINTS[0], body) for body in bodies]
    bench.record(calls)
    packed, again = io.BytesIO(), io.BytesIO()
    bundle.pack(StoredSession(bench.path), packed)
    Path("run.tar.zst").write_bytes(packed.getvalue())

    shutil.rmtree("elsewhere", ignore_errors=True)
    copy = bundle.unpack(Path("run.tar.zst"), Path("elsewhere/.rewind/run"))

    bundle.pack(StoredSession(copy), again)
    assert again.getvalue() == packed.getvalue()
    assert list(StoredSession(copy).events()) == list(StoredSession(bench.path).events())
    assert bench.replay(calls, copy)[1] == []
