"""Totals over many sessions."""
