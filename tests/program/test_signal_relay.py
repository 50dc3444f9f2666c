"""Signals that arrive while agentrewind is too busy to handle them."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux shows which signals a group has got")

PROGRAM = """
import os, signal, sys
numbers = {signal.SIGHUP, signal.SIGTSTP, signal.SIGCONT, signal.SIGRTMIN}
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
if sys.argv[1] == "own":
    os.setpgid(0, 0)
open("heard", "w").close()
while (number := signal.sigwait(numbers)) != signal.SIGRTMIN:
    with open("heard", "a") as heard:
        print(signal.Signals(number).name, file=heard)
"""
# Python runs no handler during `os.system`, and afterwards runs them in the order of their numbers.
BUSY = """
import os, signal, sys, time
from agentrewind_cli.program.child import Child, Program, Streams
from agentrewind_cli.program.signal_relay import SignalRelay

with SignalRelay() as relay:
    program = Program(command=[sys.executable, "-c", *sys.argv[2:]])
    relay.lead_to(child := Child(program, "", os.environ, Streams(keep_stdout=False)))
    while not os.path.exists("heard"):
        time.sleep(0.01)
    os.system("trap '' HUP TSTP; " + sys.argv[1])
    os.kill(os.getpid(), signal.SIGRTMIN)
    sys.exit(child.wait())
"""


def heard(folder, script, group):
    command = [sys.executable, "-c", BUSY, script, PROGRAM, group]
    subprocess.run(command, cwd=folder, process_group=0, check=True, timeout=60)
    return (folder / "heard").read_text().split()


@pytest.mark.parametrize("names", [["TSTP", "CONT"], ["HUP", "TSTP", "CONT"]])
def test_a_stop_that_is_over_is_not_sent_again(tmp_path, names):
    script = "; ".join(f"kill -{name} 0; until grep -q {name} heard; do sleep 0.01; done" for name in names)

    assert heard(tmp_path, script, "shared") == [f"SIG{name}" for name in names]


def test_a_program_in_its_own_group_is_not_left_stopped(tmp_path):
    assert heard(tmp_path, "kill -TSTP 0; sleep 0.2; kill -CONT 0", "own") == ["SIGCONT"]


def test_a_stop_for_us_alone_is_passed_on(tmp_path):
    assert heard(tmp_path, "kill -TSTP $PPID", "shared") == ["SIGTSTP"]
