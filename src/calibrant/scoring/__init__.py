"""A policy run over the rows of files and frames."""
