"""Loaders for the files of other recorders."""
