"""`replay --break`: an interactive console for a replay."""
