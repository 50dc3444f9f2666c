"""The terminal browser. No recorded text is parsed as markup, and all of it passes through `terminal.plain`."""
