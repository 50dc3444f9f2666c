"""Running a session many times: fork, search, bisect, compare and verify."""
