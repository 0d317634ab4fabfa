"""Add a policy's results to a frame in Python: one file for each kind of frame."""
