"""Python values as JSON. What JSON lacks is an object with `$type`; nothing is ever pickled."""
