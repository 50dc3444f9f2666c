"""Codecs for the providers' wire formats."""
