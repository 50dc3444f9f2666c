"""Built-in plugins. They import only `agentrewind`, as any other plugin would. PYTEST_DONT_REWRITE"""
