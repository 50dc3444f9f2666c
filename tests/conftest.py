import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support.cli import Cli
from support.in_process import InProcess
from support.skips import NO_PUBLIC_DATA
from support.upstream import Upstream

FIXTURES = ("extras", "gateway", "isolation", "network", "reading", "workshop")
pytest_plugins = [f"support.fixtures.{name}" for name in FIXTURES]
pytest_plugins.append("support.skips")

# Not CI or TERM: programs such as Node change their output with them, and a test must be the same everywhere.
KEPT_VARIABLES = ("PATH", "SYSTEMROOT", "PYENV_ROOT")
KEPT_PREFIXES = ("PYTEST_", "COVERAGE_")
SHARED = Path(os.environ.get("AGENTREWIND_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")

# A background job ignores Ctrl-C, and `nohup` a hangup. The programs that the tests signal would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
if sys.platform != "win32":
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Every test gets an empty HOME and none of the machine's keys, proxies or agent settings."""
    folder = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name not in KEPT_VARIABLES and not name.startswith(KEPT_PREFIXES):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))  # Saves importing prices.
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")  # A recording leaves it on, and it would leave loopback.
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return folder


@pytest.fixture
def cli(request, tmp_path, monkeypatch):
    """Runs the installed command in an empty folder, which is also the test's own working folder."""
    monkeypatch.chdir(tmp_path)
    if request.node.get_closest_marker("in_process"):
        return InProcess(tmp_path, request.getfixturevalue("capfd"))
    return Cli(tmp_path)


@pytest.fixture
def arw(cli, capfd):
    """Like `cli`, but the command runs in the test's own process, which is much quicker."""
    return InProcess(cli.folder, capfd)


@pytest.fixture
def upstream(cli):
    """A loopback provider, which `cli` is given as every provider's base URL, with dummy keys."""
    server = Upstream()
    cli.env |= server.env
    yield server
    server.stop()


@pytest.fixture
def unmeasured(monkeypatch):
    """For a test of what a program imports or frees, which measuring its coverage would change."""
    monkeypatch.delenv("COVERAGE_PROCESS_START", raising=False)


@pytest.fixture
def shared():
    """The folder of public recordings and logs."""
    if not SHARED.is_dir():
        pytest.skip(f"{NO_PUBLIC_DATA}: it is not at {SHARED}; set AGENTREWIND_TEST_DATA")
    return SHARED


def pytest_collection_modifyitems(items):
    """A slow test may be the one that has to install what it needs."""
    for item in items:
        if item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.timeout(900))
