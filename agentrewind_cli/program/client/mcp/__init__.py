"""`agentrewind mcp`: stands between an MCP client and a stdio server, and makes each request a recorded tool call."""
