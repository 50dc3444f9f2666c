"""Scratch copies of a project, in which re-runs work."""
