import contextlib
import os
import signal
import socket
import subprocess
import time

import pytest

from support.installs import with_extras


@pytest.fixture
def extras(cli):
    """`cli` now runs an installation that has Dask and S3."""
    programs = with_extras()
    cli.executable = programs / "agentrewind"
    return programs


class Daemons(list):
    def start(self, *command, **options):
        self.append(subprocess.Popen(list(map(str, command)), start_new_session=True, **options))
        return self[-1]

    def serve(self, command, **options):
        """Starts `command(port)`, and returns the port once it listens."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        process = self.start(*command(port), **options)
        while process.poll() is None:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    return port
            time.sleep(0.1)
        raise AssertionError(f"{process.args} ended")


@pytest.fixture
def daemons():
    yield (started := Daemons())
    for process in started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
