"""Clients of the tool protocol. A program may start one for every call, so they import little."""
