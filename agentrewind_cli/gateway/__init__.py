"""The server that a program talks to: it takes each call, and serves a recorded answer or relays a live one."""
