"""The public functions that measure one thing."""
