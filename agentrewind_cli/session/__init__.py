"""What a session is: its events, bodies and metadata. Nothing here opens a file."""
