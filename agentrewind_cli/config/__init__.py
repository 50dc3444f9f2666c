"""The user's settings: agentrewind.toml, .env files, and the rules for secrets that follow from them."""
