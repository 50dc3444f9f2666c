"""Checks that a plugin's author can run. They test what the rest of the program relies on in a plugin."""
