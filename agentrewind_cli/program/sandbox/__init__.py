"""Runs a program in bubblewrap, with private files, a private network and private processes."""
