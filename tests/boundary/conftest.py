import contextlib

import pytest

from agentrewind_cli.gateway.launch import ActiveRun
from agentrewind_cli.gateway.plan import Program, RecordOptions, ReplayOptions, plan_record, plan_replay
from agentrewind_cli.session.reader import StoredSession
from agentrewind_cli.session.store import Store


@pytest.fixture
def gateway(cli):
    """`with gateway("record") as run`, or a drift mode to replay that. Afterwards `run.outcome` is set."""

    @contextlib.contextmanager
    def opened(mode, id="run", **options):
        store = Store.find(str(cli.store))
        if mode == "record":
            plan = plan_record(store, Program(), RecordOptions(id=id, **options), print)
        else:
            session = StoredSession(cli.store / id)
            plan = plan_replay(session, store, Program(), ReplayOptions(drift=mode, **options), print)
        run = ActiveRun(plan)
        run.start()
        try:
            yield run
        finally:
            run.outcome = run.stop()

    return opened
