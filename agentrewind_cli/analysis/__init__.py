"""Readings of sessions: timelines, costs, differences, totals, and what a step did to files."""
