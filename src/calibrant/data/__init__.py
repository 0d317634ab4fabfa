"""Validated rows, and the rules by which each column is read."""
