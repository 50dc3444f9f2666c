"""Sees the files that a program changes, and moves its paths. program/file_writes.py is the other side."""
