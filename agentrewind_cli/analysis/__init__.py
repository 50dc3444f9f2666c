"""Pure functions over sessions."""
