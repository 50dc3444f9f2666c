"""Everything that reads or changes the files of a user's project."""
