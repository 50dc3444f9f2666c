import socket

from support.logs import write
from support.sandboxes import sandboxed

PROGRAM = """
import socket, sys

def heard(host, port):
    try:
        return socket.create_connection((host, port)).recv(99).decode()
    except ConnectionRefusedError:
        return "refused"

print(heard("127.0.0.1", int(sys.argv[1])), heard("127.0.0.2", 81), heard("localhost", 11434))
print(heard("127.0.0.1", 11434), heard("db.test", 80), heard("other.test", 80))
print(socket.gethostbyname(socket.gethostname()).split(".")[0])
with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as server:
    print("dial", sys.argv[1], flush=True)
    print(server.accept()[0].recv(99).decode())
"""


def test_the_program_reaches_only_stand_ins_and_can_be_reached(cli, in_sandbox):
    write(cli.folder / "program.py", PROGRAM)
    stand_ins = [("127.0.0.2", 81), ("localhost", 11434), ("db.test", 80), ("other.test", 80), ("192.0.2.1", 80)]
    with socket.create_server(("127.0.0.1", 0)) as outside:
        words = sandboxed(cli, f"python program.py {outside.getsockname()[1]}", stand_ins=[*stand_ins, ("::1", 82)])

    answers = ["127.0.0.2:81", "localhost:11434", "localhost:11434", "db.test:80", "other.test:80"]
    assert words == ["refused", *answers, "127", "from", "outside"]
