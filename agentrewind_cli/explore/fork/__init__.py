"""Replaying a session up to a step, changing something, and going on live."""
