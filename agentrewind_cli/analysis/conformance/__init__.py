"""What the rest of the product relies on in a codec or a loader, as checks that a plugin's author can run."""
