"""Loaders for coding agents' logs and traces."""
