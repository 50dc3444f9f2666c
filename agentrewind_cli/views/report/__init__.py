"""Sessions as one HTML file that works offline. `document` gathers the data, and `page` wraps it with `assets/`."""
