"""Built-in plugins. They import only `agentrewind`, as any other plugin would."""
