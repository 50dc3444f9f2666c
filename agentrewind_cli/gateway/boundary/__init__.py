"""The protocol for tools, draws and checkpoints: docs/reference/protocol.md. `client` and `discovery` must stay light."""
