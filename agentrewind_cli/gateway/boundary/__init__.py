"""The protocol for tools, draws and checkpoints: docs/protocol.md. `client` and `discovery` must stay light."""
