"""Record, replay, inspect and fork LLM-agent runs. Plugin authors start at `agentrewind.plugin`."""
