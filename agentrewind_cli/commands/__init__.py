"""Each command is one module. It parses its arguments, calls the layers below, and prints the result."""
