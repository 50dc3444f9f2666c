"""Python values as JSON. A type that JSON lacks becomes an object with `$type`. Nothing is ever pickled."""
