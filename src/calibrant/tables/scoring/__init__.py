"""A policy run over rows, and the files that its results go to."""
