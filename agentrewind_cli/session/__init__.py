"""The session model and its storage. Knows no HTTP server and no click."""
