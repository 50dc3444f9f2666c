"""The health of a session or a store."""
