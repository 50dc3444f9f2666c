"""What people see: terminal, TUI and HTML."""
