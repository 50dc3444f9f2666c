import socket

import pytest

from support.logs import write

PLUGIN = """
import socket

try:
    socket.create_connection(("127.0.0.1", {port})).close()
except OSError:
    pass
"""


def test_reading_opens_no_socket(cli, claude):
    claude("s1", "Go", ("rm a", ""))
    check = cli.json("doctor", "--self-check-network")
    assert check["ok"] and {"logs", "inspect", "stats", "grep"} <= {each["command"] for each in check["commands"]}
    assert [each for each in check["commands"] if each["sockets"] or "error" in each] == []
    assert "ok: no socket was opened" in cli("--self-check-network", "s1").stdout
    assert "nope" in cli("doctor", "nope", "--self-check-network", status=2).stderr


def test_a_plugin_that_connects_is_caught_and_stopped(cli):
    with socket.create_server(("127.0.0.1", 0)) as server:
        site = write(cli.folder / "site/chatty.py", PLUGIN.format(port=server.getsockname()[1])).parent
        write(site / "chatty-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: chatty\nVersion: 1\n")
        write(site / "chatty-1.dist-info/entry_points.txt", "[agentrewind]\nchatty = chatty\n")
        check = cli.json("doctor", "--self-check-network", status=1, env={"PYTHONPATH": site})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert not check["ok"] and "127.0.0.1" in check["commands"][0]["sockets"][0]
