"""Sessions on disk: writing, reading, finding, packing and replacing them."""
