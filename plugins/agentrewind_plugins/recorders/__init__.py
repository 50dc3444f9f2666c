"""Loaders for other recorders' files."""
