"""The pytest plugin: docs/guide/testing.md."""
