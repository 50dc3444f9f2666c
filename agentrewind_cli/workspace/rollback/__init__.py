"""Plans an undo against the files as they are now, applies it, and puts it back."""
