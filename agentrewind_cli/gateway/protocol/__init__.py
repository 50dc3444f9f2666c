"""The server's half of the protocol for tools, draws and checkpoints: docs/reference/protocol.md."""
