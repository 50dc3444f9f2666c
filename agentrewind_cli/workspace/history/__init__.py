"""What a session's journal and snapshots say about its files: patches, blame and checkouts."""
