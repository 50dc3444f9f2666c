"""The recorded program: its process and environment, and the code of ours that runs inside it."""
