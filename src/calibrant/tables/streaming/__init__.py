"""Files that are too large to hold."""
