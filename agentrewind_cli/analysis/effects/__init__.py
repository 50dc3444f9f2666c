"""What a step did to files, read from its tool call, and the hints for taking it back."""
