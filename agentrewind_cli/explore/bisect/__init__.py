"""Finding the model call that made a run fail."""
