"""Snapshots that a coding agent's hooks take, and what they tell about the steps of its log."""
