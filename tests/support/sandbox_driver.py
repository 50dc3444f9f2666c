"""Runs a shell script in a sandbox with a given view and stand-ins. It prints the script's output.

Each stand-in answers with its own address. If the script prints `dial PORT`, the driver connects to that port inside.
"""

import json
import os
import sys
import threading
from pathlib import Path

import msgspec

from agentrewind_cli.program.child import Child, Program, Streams
from agentrewind_cli.program.sandbox.private_network import PrivateNetwork
from agentrewind_cli.program.sandbox.running import Sandbox
from agentrewind_cli.workspace.scratch.view import FileView


def answer(address, listener):
    while True:
        with listener.accept()[0] as connection:
            connection.sendall(f"{address[0]}:{address[1]}".encode())


def main(script, view, shared=(), stand_ins=()):
    view = msgspec.convert(view, FileView, dec_hook=lambda kind, text: Path(text))
    network = PrivateNetwork(("127.0.0.1", 4000), [tuple(each) for each in stand_ins])
    reader, writer = os.pipe()
    program, streams = Program(command=["sh", "-c", script]), Streams(stdout=writer, keep_stdout=False)
    child = Child(program, "url", program.environ, streams, start=Sandbox(view, shared, network).start)
    os.close(writer)
    for pair in network.stand_in_listeners():
        threading.Thread(target=answer, args=pair, daemon=True).start()
    with open(reader) as lines:
        for line in lines:
            if line.startswith("dial "):
                with network.new_socket() as connection:
                    connection.connect(("127.0.0.1", int(line.split()[1])))
                    connection.sendall(b"from outside")
            else:
                print(line, end="")
    status = child.wait()
    try:
        network.new_socket()
    except OSError:
        return status
    return "a sandbox that has ended still gave a socket"


if __name__ == "__main__":
    sys.exit(main(**json.loads(sys.argv[1])))
