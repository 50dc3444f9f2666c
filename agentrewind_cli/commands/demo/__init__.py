"""What `agentrewind demo` runs: a small agent, and a scripted provider that stands in for its model."""
