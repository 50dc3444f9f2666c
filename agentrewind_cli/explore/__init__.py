"""Running a session again: fork, search, bisect and verify."""
