"""Calibrant timed beside its peers, in one run."""
