"""The loopback server, the upstream client and the child process."""
