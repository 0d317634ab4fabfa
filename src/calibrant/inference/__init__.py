"""Intervals and tests that respect weights, counts, clusters and rare events."""
