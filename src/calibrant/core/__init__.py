"""Plumbing that every layer stands on: arrays, errors, results and saved files."""
