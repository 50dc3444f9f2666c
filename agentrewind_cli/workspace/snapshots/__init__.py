"""Snapshots of a workspace. They are not redacted, so they stay in the user's state folder."""
