"""The pytest plugin. See docs/guide/testing.md."""
