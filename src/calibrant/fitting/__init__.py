"""Fit a calibrator, and measure what it gains on rows that it has not seen."""
