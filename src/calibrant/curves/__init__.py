"""Reliability curves with their uncertainty, as numbers that a chart can draw."""
