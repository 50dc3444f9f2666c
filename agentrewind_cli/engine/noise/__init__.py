"""Noise: the parts of a request that differ between two runs and do not change its meaning."""
