"""Replaying a session up to a step, changing something, and continuing live."""
