"""How two sessions, or two prompts, differ."""
