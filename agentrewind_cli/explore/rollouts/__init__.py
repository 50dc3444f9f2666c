"""Running many forks and scoring them, for `search` and `bisect`."""
