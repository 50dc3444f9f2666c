"""The debugger: where a replay stops, and how the program is held there."""
