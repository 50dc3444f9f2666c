"""The decisions: matching, drift, redaction, and whether a call is served or goes live. Nothing here opens a file."""
