"""Deciding how good a run is: goals, programs, modules, plugins and a model as judge."""
